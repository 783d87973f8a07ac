#pragma once

#include <cofab/data.hpp>

#include <algorithm>
#include <utility>

namespace cofab {

/// Several pieces of data as one message: `send(1, tag, cofab::joined(header, body))`.
///
/// It copies their bytes when it is made, one behind the other with no padding, and owns the copy.
/// Small ones take nothing from the heap once the program is warm.
class joined {
 public:
  template <input_data... Pieces>
    requires(sizeof...(Pieces) > 1)
  explicit joined(Pieces&&... pieces)
      : size_((detail::elements_of(pieces).size_bytes() + ...)),
        bytes_(size_ != 0 ? static_cast<std::byte*>(detail::allocate_block(size_)) : nullptr) {
    std::byte* next = bytes_;
    ((next = std::ranges::copy(std::as_bytes(detail::elements_of(pieces)), next).out), ...);
  }

  joined(joined&& other) noexcept
      : size_(std::exchange(other.size_, 0)), bytes_(std::exchange(other.bytes_, nullptr)) {}

  joined& operator=(joined other) noexcept {
    std::swap(size_, other.size_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }

  ~joined() {
    if (bytes_ != nullptr) {
      detail::free_block(bytes_, size_);
    }
  }

  [[nodiscard]] const std::byte* begin() const noexcept { return bytes_; }
  [[nodiscard]] const std::byte* end() const noexcept { return bytes_ + size_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

 private:
  std::size_t size_;
  std::byte* bytes_;
};

}  // namespace cofab
