#include "rma/window_memory.hpp"

#include <cofab/error.hpp>

#include <fmt/core.h>
#include <sys/mman.h>

namespace cofab::detail {

window_memory::window_memory(std::size_t ranks, std::size_t size, bool shareable) {
  // The kernel refuses private pages that it could never supply. With shared ones it would not
  // object until they are touched.
  const std::size_t whole = control_block::size_for(ranks) + size;
  void* const pages =
      mmap(nullptr, whole, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    fabric::throw_system_error(fmt::format("allocating {} bytes", size));
  }
  private_ = {static_cast<std::byte*>(pages), unmapper{whole}};
  divide(private_.get(), ranks, size);
  if (!shareable) {
    return;
  }
  try {
    descriptor_ = fabric::make_shared_memory("cofab-window", whole);
    divide(mapped_.emplace(descriptor_).data(), ranks, size);
    private_.reset();
  } catch (const error&) {
    descriptor_ = {};
  }
}

window_memory::window_memory(std::size_t ranks, std::span<std::byte> attached)
    : window_memory(ranks, 0, false) {
  elements_ = attached;
  attached_ = true;
}

window_memory::window_memory(std::size_t ranks, const fabric::unique_fd& shared) {
  if (!shared) {
    throw error(errc::limit_exceeded, "no descriptor was free for a peer's memory");
  }
  const std::size_t control_size = control_block::size_for(ranks);
  if (mapped_.emplace(shared).size() < control_size) {
    throw error(errc::invalid_argument, "a peer's memory is too small");
  }
  divide(mapped_->data(), ranks, mapped_->size() - control_size);
}

void window_memory::divide(std::byte* whole, std::size_t ranks, std::size_t size) noexcept {
  control_ = {whole, ranks};
  elements_ = {whole + control_block::size_for(ranks), size};
}

void window_memory::unmapper::operator()(std::byte* pages) const noexcept { munmap(pages, size); }

}  // namespace cofab::detail
