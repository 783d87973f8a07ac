#include "fabric/buffer_registry.hpp"

namespace cofab::fabric {
namespace {

constexpr std::less<> before;

const std::byte* end_of(bytes memory) noexcept { return memory.data() + memory.size(); }

}  // namespace

const buffer_registry::entry* buffer_registry::next_from(const std::byte* address) const noexcept {
  const auto next = by_end_.upper_bound(address);
  return next != by_end_.end() ? &next->second : nullptr;
}

void buffer_registry::add(bytes memory) {
  const std::scoped_lock lock(mutex_);
  const entry* const next = next_from(memory.data());
  if (next != nullptr && before(next->memory.data(), end_of(memory))) {
    throw error(errc::invalid_argument, "registered_buffer: it overlaps one that is registered");
  }
  by_end_.emplace(end_of(memory), entry{++additions_, memory});
}

void buffer_registry::remove(bytes memory) noexcept {
  const std::scoped_lock lock(mutex_);
  by_end_.erase(end_of(memory));
  ++removals_;
}

std::optional<buffer_registry::entry> buffer_registry::find(bytes part) const {
  const std::scoped_lock lock(mutex_);
  const entry* const next = next_from(part.data());
  if (next == nullptr || before(part.data(), next->memory.data()) ||
      before(end_of(next->memory), end_of(part))) {
    return std::nullopt;
  }
  return *next;
}

}  // namespace cofab::fabric
