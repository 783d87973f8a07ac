#include "fabric/ofi/registrations.hpp"

namespace cofab::fabric::ofi {

registration registrations::for_us(bytes part, std::uint64_t access) {
  if (!port_.registers_locally() || part.empty()) {
    return nullptr;
  }
  return find_or_register(part, access, std::nullopt).memory;
}

registration registrations::for_peer(peer_id writer, bytes part, remote_region& region) {
  registered found = find_or_register(part, FI_REMOTE_WRITE, writer);
  region = port_.region_of(found.memory, found.whole);
  region.address += static_cast<std::uint64_t>(part.data() - found.whole.data());
  return std::move(found.memory);
}

registrations::registered registrations::find_or_register(bytes part, std::uint64_t access,
                                                          std::optional<peer_id> writer) {
  const auto buffer = registry_.find(part);
  if (!buffer) {
    return {part, port_.register_memory(part, access)};
  }
  const purpose key{buffer->id, access, writer};
  auto found = kept_.find(key);
  if (found == kept_.end()) {
    found = kept_.emplace(key, registered{buffer->memory, nullptr}).first;
    try {
      found->second.memory = port_.register_memory(buffer->memory, access);
    } catch (const error&) {
      found->second.memory = nullptr;  // The whole is too large, but its parts may not be.
    }
  }
  return found->second.memory ? found->second
                              : registered{part, port_.register_memory(part, access)};
}

void registrations::revoke(peer_id writer) noexcept {
  std::erase_if(kept_, [writer](const auto& each) { return each.first.writer == writer; });
}

void registrations::close_stale() noexcept {
  removals_seen_ = registry_.removals();
  std::erase_if(kept_, [this](const auto& each) {
    const auto buffer = registry_.find(each.second.whole);
    return !buffer || buffer->id != each.first.buffer;
  });
}

}  // namespace cofab::fabric::ofi
