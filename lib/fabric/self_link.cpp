#include "fabric/self_link.hpp"

#include <cstring>

namespace cofab::fabric {

self_link::self_link(peer_id self, link_events& events) noexcept
    : link({.frame = 32768, .batch = 4096, .eager = 16384}), self_(self), events_(events) {}

bool self_link::transmit(bytes head, bytes body) noexcept {
  frames_.insert(frames_.end(), head.begin(), head.end());
  frames_.insert(frames_.end(), body.begin(), body.end());
  frame_sizes_.push_back(head.size() + body.size());
  left_ = ++sent_;
  return true;
}

// The layer above only queues its answers while it hears news, so these vectors stay put.
void self_link::deliver() noexcept {
  bytes rest = frames_;
  for (const std::size_t size : frame_sizes_) {
    events_.on_frame(self_, rest.first(size));
    rest = rest.subspan(size);
  }
  frames_.clear();
  frame_sizes_.clear();
  for (const transfer_id id : written_) {
    events_.on_written(self_, id);
  }
  written_.clear();
}

std::unique_ptr<exposure> self_link::expose(std::span<std::byte> buffer) {
  auto exposed = std::make_unique<exposure>();
  exposed->region.address = reinterpret_cast<std::uintptr_t>(buffer.data());
  return exposed;
}

bool self_link::write(transfer_id id, bytes data, remote_region target) {
  std::memmove(reinterpret_cast<void*>(target.address), data.data(), data.size());
  written_.push_back(id);
  return true;
}

}  // namespace cofab::fabric
