#pragma once

#include <cofab/operations.hpp>

#include <array>
#include <optional>

namespace cofab {
namespace detail {

/// A temporary that an operation can hold inside itself.
template <class T>
concept small_temporary =
    !borrowed<T> && self_contained<std::remove_cvref_t<T>>() &&
    (plain_object<T&> || requires { std::tuple_size<T>::value; }) && sizeof(T) <= 32;

}  // namespace detail

/// A buffered send. It starts when it is awaited, and may be moved until then.
class [[nodiscard("a send does nothing until it is awaited")]] bsend_op
    : public detail::send_state {
 public:
  template <input_data T>
  [[gnu::always_inline]] bsend_op(const detail::comm_state& comm, detail::fast_path* engine,
                                  destination to, tag label, T&& value, std::source_location origin)
      : send_state(kind::bsend, comm, to, label, 0, input_for(std::forward<T>(value)), origin) {
    quick = engine;
  }

  bsend_op(bsend_op&& other) noexcept : send_state(static_cast<send_state&&>(other)) {
    adopt_kept(other);
  }

  bsend_op& operator=(bsend_op&& other) noexcept {
    send_state::operator=(static_cast<send_state&&>(other));
    adopt_kept(other);
    return *this;
  }

  [[gnu::always_inline]] static detail::fast_outcome take_fast_path(
      detail::fast_path& engine, const detail::request& asked) noexcept {
    return engine.append(asked) ? detail::fast_outcome::taken : detail::fast_outcome::none;
  }

  static void fast_result(detail::fast_outcome) noexcept {}

 private:
  template <class T>
  [[gnu::always_inline]] detail::input input_for(T&& value) {
    if constexpr (detail::small_temporary<T>) {
      const auto bytes = std::as_bytes(detail::elements_of(value));
      detail::fast_path::copy_fresh(kept_.data(), bytes.data(), bytes.size());
      return {{kept_.data(), bytes.size()}, nullptr};
    } else {
      return detail::input::from(std::forward<T>(value));
    }
  }

  void adopt_kept(const bsend_op& other) noexcept {
    if (other.data == other.kept_.data()) {
      kept_ = other.kept_;
      data = kept_.data();
    }
  }

  std::array<std::byte, 32> kept_;
};

/// Waits for earlier buffered sends. It starts when it is awaited, and may be moved until then.
class [[nodiscard("flush does nothing until it is awaited")]] flush_op : public detail::message_op {
 public:
  /// With `any_source`, it concerns every rank.
  flush_op(std::shared_ptr<detail::comm_state> comm, source_filter to,
           std::source_location origin) noexcept
      : message_op(kind::flush, *comm, to, 0, 0, nullptr, 0, origin), group(std::move(comm)) {}

  // The rest is for the library's use.

  bool start(detail::waiter& notified, detail::worker& here) noexcept;
  void cancel(detail::worker& here) noexcept;
  void take() { settle(); }

  std::shared_ptr<detail::comm_state> group;
  /// The rank that it waits for now, and the frame count that it needs there.
  int awaited = 0;
  std::optional<std::uint32_t> mark;
};

}  // namespace cofab
