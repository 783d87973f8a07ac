#pragma once

#include "fabric/connect/channel.hpp"
#include "fabric/shm/piece_copier.hpp"

namespace cofab::fabric::shm {

/// Copies large messages straight between two address spaces.
class process_copier final : public piece_copier {
 public:
  process_copier(std::span<copy_slot> ours, std::span<copy_slot> theirs,
                 const channel& peer) noexcept
      : piece_copier(ours, theirs, peer.peer_process() != 0), peer_(peer) {}

 private:
  bool copy(role side, std::span<std::byte> local, std::uint64_t remote) noexcept override;

  const channel& peer_;
  std::chrono::steady_clock::time_point seen_alive_;
};

}  // namespace cofab::fabric::shm
