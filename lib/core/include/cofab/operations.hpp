#pragma once

#include <cofab/detail/comm_lease.hpp>
#include <cofab/detail/fast_path.hpp>
#include <cofab/detail/message_op.hpp>
#include <cofab/message.hpp>

namespace cofab {
namespace detail {

struct send_state : message_op {
  [[gnu::always_inline]] send_state(kind action, const comm_state& comm, destination to, tag label,
                                    std::uint32_t context_bits, input&& payload,
                                    std::source_location origin) noexcept
      : message_op(action, comm, to, label.value, context_bits,
                   const_cast<std::byte*>(payload.bytes.data()), payload.bytes.size(), origin),
        owner(std::move(payload.owner)) {}

  bool start(waiter& notified, worker& here) noexcept;
  void cancel(worker& here) noexcept;
  void take() { settle(); }

  std::unique_ptr<kept_value> owner;

 protected:
  using message_op::message_op;
};

struct recv_state : message_op {
  /// `Owner` is a `comm_lease`, or the `shared_ptr` to make one from.
  template <class Owner>
  [[gnu::always_inline]] recv_state(kind action, const comm_state& comm, const Owner& owner,
                                    source_filter from, tag_filter label,
                                    std::uint32_t context_bits, std::span<std::byte> buffer,
                                    std::source_location origin,
                                    fast_path* engine = nullptr) noexcept
      : message_op(action, comm, from, label.value,
                   context_bits | (label.any ? match_key::any_tag_bit : 0), buffer.data(),
                   buffer.size(), origin),
        senders(from.mode == addressing::any_source ? comm_lease(owner) : comm_lease()) {
    quick = engine;
  }

  recv_state(kind action, const std::shared_ptr<comm_state>& comm, source_filter from,
             tag_filter label, std::uint32_t context_bits, std::span<std::byte> buffer,
             std::source_location origin) noexcept
      : recv_state(action, *comm, comm, from, label, context_bits, buffer, origin) {}

  bool start(waiter& notified, worker& here) noexcept;
  void cancel(worker& here) noexcept;

  status take() {
    settle();
    return {rank, tag{key.tag}, size};
  }

  /// Only for `any_source`.
  comm_lease senders;
};

struct recv_message_state : recv_state {
  using recv_state::recv_state;
  stored_message_ptr storage;
};

}  // namespace detail

/// A send. It starts when it is awaited, and may be moved until then.
class [[nodiscard("a send does nothing until it is awaited")]] send_op : public detail::send_state {
 public:
  using send_state::send_state;

  static detail::batch_start start_all(std::span<send_op> ops, detail::waiter& notified,
                                       detail::worker& here) noexcept;
};

/// A receive into the caller's buffer. It starts when it is awaited, and may be moved until then.
class [[nodiscard("a receive does nothing until it is awaited")]] recv_op
    : public detail::recv_state {
 public:
  using recv_state::recv_state;

  [[gnu::always_inline]] static detail::fast_outcome take_fast_path(
      detail::fast_path& engine, const detail::request& asked) noexcept {
    return engine.take(asked) ? detail::fast_outcome::taken : detail::fast_outcome::none;
  }

  [[nodiscard]] status fast_result(detail::fast_outcome) const noexcept {
    return quick->receiving.each;
  }

  static detail::batch_start start_all(std::span<recv_op> ops, detail::waiter& notified,
                                       detail::worker& here) noexcept;
};

/// What `recv_many` got: `count` messages of one size, which together have `bytes`.
struct many_status : status {
  std::size_t count = 0;
};

/// A receive of one or more like messages.
class [[nodiscard("a receive does nothing until it is awaited")]] recv_many_op
    : public detail::recv_state {
 public:
  using recv_state::recv_state;

  many_status take() {
    const status about = recv_state::take();
    return {about, mode != detail::addressing::no_peer ? count : 0};
  }

  std::size_t count = 1;
};

/// A receive of a message of any size.
class [[nodiscard("a receive does nothing until it is awaited")]] recv_message_op
    : public detail::recv_message_state {
 public:
  using recv_message_state::recv_message_state;

  message take() {
    const status about = recv_state::take();
    return {about, std::move(storage)};
  }
};

}  // namespace cofab
