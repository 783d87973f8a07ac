#pragma once

#include <cstddef>

namespace cofab::detail {

inline constexpr std::size_t block_alignment = 64;

/// Memory for coroutine frames and messages. Small blocks are kept per thread for reuse, so a
/// warmed-up program does not touch the heap. Any thread may free a block.
///
/// These stay out of line: inside a coroutine, Clang may keep a thread-local address across a
/// change of thread (https://github.com/llvm/llvm-project/issues/47179).
[[nodiscard]] void* allocate_block(std::size_t size);
void free_block(void* block, std::size_t size) noexcept;

/// Derive from this to have `new` and `delete` use blocks.
struct block_allocated {
  static void* operator new(std::size_t size) { return allocate_block(size); }
  static void operator delete(void* block, std::size_t size) noexcept { free_block(block, size); }
};

}  // namespace cofab::detail
