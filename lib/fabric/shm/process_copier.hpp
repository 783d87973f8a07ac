#pragma once

#include "fabric/connect/channel.hpp"
#include "fabric/shm/layout.hpp"

namespace cofab::fabric::shm {

/// Copies large messages straight between two address spaces. The receiver takes pieces from the
/// front and the sender from the back, so two cores share the work when both have time.
class process_copier final : public shared_copier {
 public:
  process_copier(std::span<copy_slot> ours, std::span<copy_slot> theirs,
                 const channel& peer) noexcept
      : ours_(ours), theirs_(theirs), peer_(peer), permitted_(peer.peer_process() != 0) {}

  bool offer(transfer_id id, std::size_t size) noexcept override;
  bool withdraw(transfer_id id) noexcept override;
  bool claim(transfer_id id) noexcept override;
  [[nodiscard]] bool permitted() const noexcept override { return permitted_; }
  progress copy_piece(role side, transfer_id id, std::span<std::byte> local,
                      std::uint64_t remote) noexcept override;

 private:
  bool copy(role side, std::span<std::byte> local, std::uint64_t remote) noexcept;

  std::span<copy_slot> ours_;
  std::span<copy_slot> theirs_;
  const channel& peer_;
  bool permitted_;
  std::chrono::steady_clock::time_point seen_alive_;
};

}  // namespace cofab::fabric::shm
