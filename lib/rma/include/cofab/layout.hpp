#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace cofab {

/// Blocks of equally many elements, in a window or a buffer. It owns all that it needs, and copies
/// are cheap.
class layout {
 public:
  /// `count` blocks of `length` elements. The first is at `offset`, and each starts `stride`
  /// elements after the one before. A matrix column is `strided(column, rows, row_length)`.
  static layout strided(std::size_t offset, std::size_t count, std::size_t stride,
                        std::size_t length = 1) noexcept;

  /// A block of `length` elements at each of `offsets`, in that order.
  static layout listed(std::vector<std::size_t> offsets, std::size_t length = 1);

  static layout contiguous(std::size_t offset, std::size_t length) noexcept {
    return strided(offset, 1, 0, length);
  }

  [[nodiscard]] std::size_t blocks() const noexcept { return count_; }
  [[nodiscard]] std::size_t block_length() const noexcept { return length_; }

  [[nodiscard]] std::size_t block_offset(std::size_t index) const noexcept {
    return offsets_ ? (*offsets_)[index] : first_ + index * stride_;
  }

  // These two give the largest `size_t` if the true number is larger.

  /// How many elements it names.
  [[nodiscard]] std::size_t size() const noexcept;
  /// How many elements a window or a buffer needs in order to hold it.
  [[nodiscard]] std::size_t extent() const noexcept { return extent_; }

 private:
  layout() = default;

  std::size_t first_ = 0;
  std::size_t count_ = 0;
  std::size_t stride_ = 0;
  std::size_t length_ = 0;
  std::size_t extent_ = 0;
  std::shared_ptr<const std::vector<std::size_t>> offsets_;
};

}  // namespace cofab
