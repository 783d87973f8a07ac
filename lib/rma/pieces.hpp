#pragma once

#include <cofab/detail/access_op.hpp>

#include <algorithm>

namespace cofab::detail {

/// Walks through an operation in runs of bytes that are contiguous on both sides.
class pieces {
 public:
  /// Starts `skipped` bytes in. Bounds have been checked, and the operation is not empty.
  pieces(access_op& op, std::size_t element_size, std::size_t skipped) noexcept
      : buffer_(op.buffer()),
        left_(op.progress.total - skipped),
        remote_(op.remote_layout(), op.offset, element_size, skipped),
        local_(op.local_layout(), 0, element_size, skipped) {}

  [[nodiscard]] bool done() const noexcept { return left_ == 0; }
  [[nodiscard]] std::size_t remote_offset() const noexcept { return remote_.offset; }

  [[nodiscard]] std::span<std::byte> local() const noexcept {
    return {buffer_ + local_.offset, std::min({left_, remote_.run, local_.run})};
  }

  /// `size` is at most that of `local()`.
  void skip(std::size_t size) noexcept {
    left_ -= size;
    if (left_ != 0) {
      remote_.skip(size);
      local_.skip(size);
    }
  }

 private:
  struct side {
    side(const layout* shape, std::size_t first, std::size_t element, std::size_t skipped) noexcept
        : blocks(shape), element_size(element), offset(first * element + skipped) {
      if (blocks != nullptr) {
        const std::size_t block_size = blocks->block_length() * element_size;
        enter(skipped / block_size);
        skip(skipped % block_size);
      }
    }

    void enter(std::size_t index) noexcept {
      block = index;
      offset = blocks->block_offset(block) * element_size;
      run = blocks->block_length() * element_size;
    }

    void skip(std::size_t size) noexcept {
      offset += size;
      run -= size;
      if (run == 0) {
        enter(block + 1);
      }
    }

    const layout* blocks;
    std::size_t element_size;
    std::size_t block = 0;
    std::size_t offset;
    std::size_t run = ~std::size_t{0};
  };

  std::byte* buffer_;
  std::size_t left_;
  side remote_;
  side local_;
};

}  // namespace cofab::detail
