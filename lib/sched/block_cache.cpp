#include <cofab/detail/block_cache.hpp>

#include <sanitizer/asan_interface.h>

#include <array>
#include <new>
#include <utility>

namespace cofab::detail {
namespace {

constexpr std::size_t largest_cached = 8192;
constexpr std::size_t bytes_per_thread = std::size_t{4} << 20;
constexpr std::align_val_t alignment{block_alignment};

struct free_node {
  free_node* next;
};

/// Trivial, so that reaching it needs no initialisation check.
struct cache {
  std::size_t room;
  bool opened;
  std::array<free_node*, largest_cached / block_alignment + 1> lists;
};

constinit thread_local cache local{};

constexpr std::size_t class_of(std::size_t size) {
  return (size + block_alignment - 1) / block_alignment;
}

free_node* pop(std::size_t size_class) noexcept {
  free_node* node = local.lists[size_class];
  if (node != nullptr) {
    ASAN_UNPOISON_MEMORY_REGION(node, size_class * block_alignment);
    local.lists[size_class] = node->next;
    local.room += size_class * block_alignment;
  }
  return node;
}

struct cache_lifetime {
  cache_lifetime() { local.room = bytes_per_thread; }

  ~cache_lifetime() {
    for (std::size_t size_class = 0; size_class < local.lists.size(); ++size_class) {
      while (free_node* node = pop(size_class)) {
        ::operator delete(node, alignment);
      }
    }
    local.room = 0;
  }
};

[[gnu::noinline]] void* allocate_fresh(std::size_t size) {
  if (!std::exchange(local.opened, true)) {
    thread_local const cache_lifetime lifetime;
  }
  return ::operator new(size, alignment);
}

}  // namespace

void* allocate_block(std::size_t size) {
  if (size > largest_cached) {
    return ::operator new(size, alignment);
  }
  free_node* node = pop(class_of(size));
  return node != nullptr ? node : allocate_fresh(class_of(size) * block_alignment);
}

void free_block(void* block, std::size_t size) noexcept {
  const std::size_t size_class = class_of(size);
  const std::size_t bytes = size_class * block_alignment;
  if (size > largest_cached || bytes > local.room) {
    ::operator delete(block, alignment);
    return;
  }
  local.room -= bytes;
  local.lists[size_class] = new (block) free_node{local.lists[size_class]};
  // LeakSanitizer does not follow a pointer in poisoned memory, so the link stays readable.
  ASAN_POISON_MEMORY_REGION(static_cast<free_node*>(block) + 1, bytes - sizeof(free_node));
}

}  // namespace cofab::detail
