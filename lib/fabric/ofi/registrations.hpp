#pragma once

#include "fabric/buffer_registry.hpp"
#include "fabric/ofi/endpoint.hpp"

namespace cofab::fabric::ofi {

/// Registers callers' memory for a transfer, and keeps the result if that memory is in the
/// registry. Each call throws if the provider refuses.
class registrations {
 public:
  registrations(endpoint& port, const buffer_registry& registry) noexcept
      : port_(port), registry_(registry) {}

  /// For our side of a write (FI_WRITE) or a read (FI_READ).
  registration for_us(bytes part, std::uint64_t access);

  /// For `writer` to write to. Each peer gets its own key, which `revoke` takes from it alone.
  registration for_peer(peer_id writer, bytes part, remote_region& region);
  void revoke(peer_id writer) noexcept;

  /// Closes those of buffers that have left the registry.
  void sweep() noexcept {
    if (!kept_.empty() && removals_seen_ != registry_.removals()) [[unlikely]] {
      close_stale();
    }
  }

  void clear() noexcept { kept_.clear(); }

 private:
  struct purpose {
    std::uint64_t buffer;
    std::uint64_t access;
    std::optional<peer_id> writer;

    auto operator<=>(const purpose&) const = default;
  };

  struct registered {
    bytes whole;
    registration memory;
  };

  registered find_or_register(bytes part, std::uint64_t access, std::optional<peer_id> writer);
  void close_stale() noexcept;

  endpoint& port_;
  const buffer_registry& registry_;
  std::map<purpose, registered> kept_;
  std::uint64_t removals_seen_ = 0;
};

}  // namespace cofab::fabric::ofi
