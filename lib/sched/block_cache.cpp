#include <cofab/detail/block_cache.hpp>

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <array>
#include <cstdint>
#include <memory>
#include <new>

namespace cofab::detail {
namespace {

constexpr std::ptrdiff_t lines_per_thread = (2 << 20) / block_alignment;
constexpr std::align_val_t alignment{block_alignment};
constexpr std::size_t huge_page = 2 << 20;
/// From this size on, malloc maps new pages for each block.
constexpr std::size_t freshly_mapped = 32 << 20;

struct free_node {
  free_node* next;
};

struct cache {
  std::ptrdiff_t room = 0;
  std::array<free_node*, most_cached_lines + 1> lists{};

  free_node* pop(std::size_t lines) noexcept {
    free_node* const node = lists[lines];
    if (node != nullptr) [[likely]] {
      ASAN_UNPOISON_MEMORY_REGION(node, lines * block_alignment);
      lists[lines] = node->next;
      room += static_cast<std::ptrdiff_t>(lines);
    }
    return node;
  }

  [[gnu::noinline]] void clear() noexcept {
    for (std::size_t lines = 0; lines < lists.size(); ++lines) {
      while (free_node* const node = pop(lines)) {
        ::operator delete(node, alignment);
      }
    }
  }
};

// Stand-ins that hold nothing and have no room, so that the fast paths need no further test.
constinit cache unopened;
constinit cache closed;

[[gnu::tls_model("initial-exec")]] constinit thread_local cache* local = &unopened;

struct owned_cache : cache {
  owned_cache() : cache{lines_per_thread} { local = this; }

  ~owned_cache() {
    clear();
    local = &closed;
  }
};

[[gnu::noinline]] void* allocate_missing(std::size_t lines) {
  // Full of other sizes, the cache would never keep this one.
  if (local->room < static_cast<std::ptrdiff_t>(lines)) {
    local->clear();
  }
  return allocate_uncached(lines * block_alignment);
}

}  // namespace

[[gnu::noinline]] void* allocate_uncached(std::size_t size) {
  if (local == &unopened) {
    thread_local const auto owned = std::make_unique<owned_cache>();
  }
  void* const block = ::operator new(size, alignment);
  if (size >= freshly_mapped) [[unlikely]] {
    // Faulting in small pages would take longer than filling them.
    const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(block) % huge_page;
    madvise(static_cast<std::byte*>(block) + skipped, (size - skipped) / huge_page * huge_page,
            MADV_HUGEPAGE);
  }
  return block;
}

void free_uncached(void* block) noexcept { ::operator delete(block, alignment); }

void* allocate_lines(std::size_t lines) {
  free_node* const node = local->pop(lines);
  return node != nullptr ? node : allocate_missing(lines);
}

void free_lines(void* block, std::size_t lines) noexcept {
  cache& ours = *local;
  const std::ptrdiff_t room = ours.room - static_cast<std::ptrdiff_t>(lines);
  if (room < 0) [[unlikely]] {
    free_uncached(block);
    return;
  }
  ours.room = room;
  ours.lists[lines] = new (block) free_node{ours.lists[lines]};
  // LeakSanitizer does not follow a pointer in poisoned memory, so the link stays readable.
  ASAN_POISON_MEMORY_REGION(static_cast<free_node*>(block) + 1,
                            lines * block_alignment - sizeof(free_node));
}

}  // namespace cofab::detail
