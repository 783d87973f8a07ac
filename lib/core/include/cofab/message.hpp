#pragma once

#include <cofab/data.hpp>
#include <cofab/tag.hpp>

#include <utility>

namespace cofab {
namespace detail {

struct stored_message;

struct stored_message_deleter {
  void operator()(stored_message* stored) const noexcept;
};

using stored_message_ptr = std::unique_ptr<stored_message, stored_message_deleter>;

[[noreturn]] void throw_size_mismatch(std::size_t bytes, std::size_t element_size);

}  // namespace detail

/// A received message that owns its bytes. They stay where they are when it is moved.
class message {
 public:
  message() = default;
  message(cofab::status about, detail::stored_message_ptr storage) noexcept
      : status_(about), storage_(std::move(storage)) {}

  [[nodiscard]] cofab::status status() const noexcept { return status_; }

  [[nodiscard]] std::span<const std::byte> bytes() const& noexcept;

  /// Throws `invalid_argument` unless the message holds a whole number of `T`.
  template <class T>
    requires(detail::self_contained<std::remove_cv_t<T>>() && alignof(T) <= detail::block_alignment)
  [[nodiscard]] std::span<const T> as() const& {
    const std::span<const std::byte> all = bytes();
    if (all.size() % sizeof(T) != 0) {
      detail::throw_size_mismatch(all.size(), sizeof(T));
    }
    return {reinterpret_cast<const T*>(all.data()), all.size() / sizeof(T)};
  }

  // A view of a temporary would dangle: give the message a name.
  void bytes() const&& = delete;
  template <class T>
  void as() const&& = delete;

 private:
  cofab::status status_;
  detail::stored_message_ptr storage_;
};

}  // namespace cofab
