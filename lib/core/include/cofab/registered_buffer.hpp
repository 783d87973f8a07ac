#pragma once

#include <cofab/data.hpp>
#include <cofab/detail/comm_handle.hpp>

namespace cofab {

/// Promises that a buffer stays where it is, so that its registration with the NIC can be kept.
/// Otherwise each large transfer registers its buffer and closes the registration again.
///
/// Operations on any part of the buffer, on any communicator of the runtime, use it unasked. The
/// memory is pinned at its first transfer. Where a transport needs no registration, this does
/// nothing. Any thread may make or destroy one.
///
/// The caller owns the buffer. Destroy this before freeing or resizing it; operations that are
/// under way then finish as usual, and the memory is unpinned when the runtime next polls.
class [[nodiscard]] registered_buffer {
 public:
  registered_buffer() = default;

  /// Throws `invalid_argument` if `data` overlaps a registered buffer, or `group` has no runtime.
  template <input_data T>
    requires detail::borrowed<T>
  registered_buffer(const detail::comm_handle& group, T&& data)
      : entry_(enter(group, std::as_bytes(detail::elements_of(data)))) {}

  registered_buffer(registered_buffer&&) noexcept = default;
  registered_buffer& operator=(registered_buffer&&) noexcept = default;

 private:
  static std::shared_ptr<void> enter(const detail::comm_handle& group,
                                     std::span<const std::byte> memory);

  std::shared_ptr<void> entry_;
};

}  // namespace cofab
