#pragma once

#include <cstddef>

namespace cofab::detail {

inline constexpr std::size_t block_alignment = 64;

inline constexpr std::size_t most_cached_lines = 128;

// These stay out of line: inside a coroutine, Clang may keep a thread-local address across a change
// of thread (https://github.com/llvm/llvm-project/issues/47179).
void* allocate_lines(std::size_t lines);
void free_lines(void* block, std::size_t lines) noexcept;
void* allocate_uncached(std::size_t size);
void free_uncached(void* block) noexcept;

constexpr std::size_t lines_for(std::size_t size) noexcept {
  return (size + block_alignment - 1) / block_alignment;
}

/// Memory for coroutine frames and messages. Small blocks are kept per thread for reuse, so a
/// warmed-up program does not touch the heap. Any thread may free a block.
[[nodiscard]] inline void* allocate_block(std::size_t size) {
  return lines_for(size) <= most_cached_lines ? allocate_lines(lines_for(size))
                                              : allocate_uncached(size);
}

inline void free_block(void* block, std::size_t size) noexcept {
  if (lines_for(size) <= most_cached_lines) {
    free_lines(block, lines_for(size));
  } else {
    free_uncached(block);
  }
}

/// Derive from this to have `new` and `delete` use blocks.
struct block_allocated {
  static void* operator new(std::size_t size) { return allocate_block(size); }
  static void operator delete(void* block, std::size_t size) noexcept { free_block(block, size); }
};

}  // namespace cofab::detail
