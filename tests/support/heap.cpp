#include "support/heap.hpp"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace cofab::test::heap {
namespace {

std::atomic<std::size_t> count;
std::atomic<std::size_t> in_use;
std::atomic<std::size_t> at_mark;
std::atomic<std::size_t> peak;

void* try_allocate(std::size_t size, std::size_t alignment) noexcept {
  void* block = nullptr;
  if (::posix_memalign(&block, std::max(alignment, alignof(std::max_align_t)), size) != 0) {
    return nullptr;
  }
  ++count;
  const std::size_t now = in_use += ::malloc_usable_size(block);
  for (std::size_t seen = peak; seen < now && !peak.compare_exchange_weak(seen, now);) {
  }
  return block;
}

void* allocate(std::size_t size, std::size_t alignment) {
  void* const block = try_allocate(size, alignment);
  if (block == nullptr) {
    throw std::bad_alloc();
  }
  return block;
}

void release(void* block) noexcept {
  in_use -= ::malloc_usable_size(block);
  std::free(block);
}

}  // namespace

std::size_t allocations() { return count; }
void mark() { peak = at_mark = in_use.load(); }
std::size_t peak_growth() { return peak - at_mark; }

}  // namespace cofab::test::heap

namespace heap = cofab::test::heap;

void* operator new(std::size_t size) { return heap::allocate(size, 1); }

void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return heap::try_allocate(size, 1);
}

void* operator new(std::size_t size, std::align_val_t alignment) {
  return heap::allocate(size, static_cast<std::size_t>(alignment));
}

void operator delete(void* block) noexcept { heap::release(block); }
void operator delete(void* block, std::size_t) noexcept { heap::release(block); }
void operator delete(void* block, std::align_val_t) noexcept { heap::release(block); }
void operator delete(void* block, std::size_t, std::align_val_t) noexcept { heap::release(block); }
