#pragma once

#include "fabric/link.hpp"
#include "fabric/shm/layout.hpp"

namespace cofab::fabric::shm {

/// Shares out the copying of large messages. The receiver takes pieces from the front and the
/// sender from the back, so two cores share the work when both have time.
class piece_copier : public shared_copier {
 public:
  bool offer(transfer_id id, std::size_t size) noexcept final;
  bool withdraw(transfer_id id) noexcept final;
  bool claim(transfer_id id) noexcept final;
  [[nodiscard]] bool permitted() const noexcept final { return permitted_; }
  progress copy_piece(role side, transfer_id id, std::span<std::byte> local,
                      std::uint64_t remote) noexcept final;

 protected:
  piece_copier(std::span<copy_slot> ours, std::span<copy_slot> theirs, bool permitted) noexcept
      : permitted_(permitted), ours_(ours), theirs_(theirs) {}
  ~piece_copier() = default;

  /// Returns whether all of it was copied.
  virtual bool copy(role side, std::span<std::byte> local, std::uint64_t remote) noexcept = 0;

  bool permitted_;

 private:
  std::span<copy_slot> ours_;
  std::span<copy_slot> theirs_;
};

}  // namespace cofab::fabric::shm
