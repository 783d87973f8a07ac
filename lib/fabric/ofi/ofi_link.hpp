#pragma once

#include "fabric/ofi/post.hpp"

#include <chrono>
#include <map>

namespace cofab::fabric {

class ofi_transport;

/// A link through the process's libfabric endpoint.
///
/// The side that answered the handshake sends an empty frame, and the dialler replies with one.
/// That makes the provider connect, from one side only, before anyone depends on the link.
class ofi_link final : public transport_link, remote_writer {
 public:
  ofi_link(ofi_transport& owner, const link_terms& terms);
  ~ofi_link() override;

  bool has_room(std::size_t, std::size_t frames) noexcept override {
    return frames_.size() + frames <= most_frames_in_flight && !stopped_;
  }
  bool transmit(bytes head, bytes body) noexcept override;
  remote_writer* writer() noexcept override;
  bool access(direction way, std::span<std::byte> local, remote_region remote,
              void* token) override;
  [[nodiscard]] std::string description() const override;

  void activate() noexcept override;
  /// Closing a TCP socket that has unread data discards what is still to be sent.
  [[nodiscard]] bool safe_to_close() const noexcept override { return confirmed_ == sent_ || !up_; }
  bool wind_down(bool complete) noexcept override;

  void on_frame(const ofi::frame_header& header, bytes frame) noexcept;
  void on_completed(ofi::post& done, int status) noexcept;

  /// Tries again what the provider had no room for. Returns whether any of it is left.
  bool retry() noexcept;

 private:
  using clock = std::chrono::steady_clock;

  static constexpr std::size_t most_frames_in_flight = 16;

  std::unique_ptr<exposure> expose(std::span<std::byte> buffer) override;
  bool write(transfer_id id, bytes data, remote_region target) override;

  bool start_transfer(ofi::post::kind what, bytes local, remote_region remote, void* token,
                      transfer_id id);
  void take_next_piece(ofi::post& transfer) noexcept;
  void submit(ofi::post& next) noexcept;
  bool hand_to_provider(ofi::post& next) noexcept;
  void deliver(bytes frame) noexcept;
  void stop(std::string reason) noexcept;

  ofi_transport& owner_;
  peer_id peer_;
  bool dialled_;
  fi_addr_t address_;
  std::uint64_t token_;
  std::uint32_t our_slot_;
  std::uint32_t confirmed_ = first_frame;
  bool up_ = false;
  /// Nothing more is handed to the provider.
  bool stopped_ = false;
  /// An operation was lost, so no further frame counts as having left.
  bool failed_ = false;

  /// Frames in order until they have left, and transfers until they have completed.
  std::vector<ofi::post*> frames_;
  std::vector<ofi::post*> transfers_;
  /// Those of them that the provider has not taken yet, in order.
  std::vector<ofi::post*> deferred_;
  std::size_t with_provider_ = 0;

  /// Frames that overtook an earlier one.
  std::map<std::uint32_t, std::vector<std::byte>> early_;

  std::optional<clock::time_point> quiet_since_;
  unsigned quiet_checks_ = 0;
};

}  // namespace cofab::fabric
