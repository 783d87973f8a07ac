#pragma once

#include "fabric/link.hpp"

#include <vector>

namespace cofab::fabric {

/// A rank's link to itself, so that the protocol needs no special case.
class self_link final : public link, remote_writer {
 public:
  self_link(peer_id self, link_events& events) noexcept;

  [[nodiscard]] bool has_news() const noexcept {
    return !frame_sizes_.empty() || !written_.empty();
  }
  void deliver() noexcept;

  bool has_room(std::size_t, std::size_t) noexcept override { return true; }
  bool transmit(bytes head, bytes body) noexcept override;
  remote_writer* writer() noexcept override { return this; }
  [[nodiscard]] std::string description() const override { return "self"; }

 private:
  std::unique_ptr<exposure> expose(std::span<std::byte> buffer) override;
  bool write(transfer_id id, bytes data, remote_region target) override;

  peer_id self_;
  link_events& events_;
  std::vector<std::byte> frames_;
  std::vector<std::size_t> frame_sizes_;
  std::vector<transfer_id> written_;
};

}  // namespace cofab::fabric
