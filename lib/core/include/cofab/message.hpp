#pragma once

#include <cofab/data.hpp>
#include <cofab/tag.hpp>

#include <algorithm>
#include <utility>

namespace cofab {
namespace detail {

struct stored_message;

struct stored_message_deleter {
  void operator()(stored_message* stored) const noexcept;
};

using stored_message_ptr = std::unique_ptr<stored_message, stored_message_deleter>;

[[noreturn]] void throw_size_mismatch(std::size_t bytes, std::size_t element_size);
[[noreturn]] void throw_bad_part(std::size_t bytes, std::size_t offset, std::size_t alignment);

template <class T>
concept viewable = self_contained<std::remove_cv_t<T>>() && alignof(T) <= block_alignment;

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
  /// With an `offset` in bytes, that goes for the rest from there, which must be aligned for `T`.
  template <detail::viewable T>
  [[nodiscard]] std::span<const T> as(std::size_t offset = 0) const& {
    const std::size_t rest = bytes().size() - std::min(offset, bytes().size());
    if (rest % sizeof(T) != 0) {
      detail::throw_size_mismatch(rest, sizeof(T));
    }
    return as<T>(offset, rest / sizeof(T));
  }

  /// `count` elements from `offset`, as for a piece of a `joined` message. Throws `out_of_range` if
  /// they go past the end.
  template <detail::viewable T>
  [[nodiscard]] std::span<const T> as(std::size_t offset, std::size_t count) const& {
    const std::span<const std::byte> all = bytes();
    if (offset % alignof(T) != 0 || offset > all.size() ||
        count > (all.size() - offset) / sizeof(T)) {
      detail::throw_bad_part(all.size(), offset, alignof(T));
    }
    return {reinterpret_cast<const T*>(all.data() + offset), count};
  }

  // A view of a temporary would dangle: give the message a name.
  void bytes() const&& = delete;
  template <class T>
  void as(std::size_t = 0, std::size_t = 0) const&& = delete;

 private:
  cofab::status status_;
  detail::stored_message_ptr storage_;
};

}  // namespace cofab
