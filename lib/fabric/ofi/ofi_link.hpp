#pragma once

#include "fabric/ofi/backoff.hpp"
#include "fabric/ofi/post.hpp"

#include <chrono>

namespace cofab::fabric {

class ofi_transport;

/// A link through the process's libfabric endpoint.
///
/// The side that answered the handshake sends an empty frame, and the dialler replies with one.
/// That makes the provider connect, from one side only, before anyone depends on the link.
///
/// A frame has left once it and all before it have completed. One that the receiver refused has
/// not, so no send completes while a resend is still owed.
class ofi_link final : public transport_link, remote_writer {
 public:
  using clock = std::chrono::steady_clock;

  ofi_link(ofi_transport& owner, const link_terms& terms);
  ~ofi_link() override;

  bool has_room(std::size_t, std::size_t frames) noexcept override {
    const bool room = has_capacity(frames) && !backing_off_;
    room_promised_ |= room;
    return room;
  }
  bool transmit(bytes head, bytes body) noexcept override;
  remote_writer* writer() noexcept override;
  bool access(direction way, std::span<std::byte> local, remote_region remote,
              void* token) override;
  [[nodiscard]] std::string description() const override;

  void activate() noexcept override;
  /// Closing a TCP socket that has unread data discards what is still to be sent.
  [[nodiscard]] bool safe_to_close() const noexcept override { return confirmed_ == sent_ || !up_; }
  [[nodiscard]] bool is_up() const noexcept override { return up_; }
  void sever(bool host_is_silent) noexcept override;
  bool wind_down(bool complete) noexcept override;

  /// Returns true if it keeps `received`, which it later gives back to the pool.
  bool on_arrival(const ofi::frame_header& header, ofi::post& received) noexcept;
  void on_completed(ofi::post& done, int status) noexcept;

  /// Tries again what the provider or the receiver had no room for. Returns whether any is left.
  bool retry() noexcept;

  /// Before this, `retry` has nothing to do.
  [[nodiscard]] std::optional<clock::time_point> resume_time() const noexcept { return resume_at_; }

  void stop(std::string reason, errc code = errc::peer_failed) noexcept;

 private:
  [[nodiscard]] bool has_capacity(std::size_t frames) const noexcept {
    return frames_.size() + frames <= most_in_flight_ && !stopped_ &&
           (most_unconfirmed_ == 0 || sent_ - confirmed_ + frames <= most_unconfirmed_);
  }

  std::unique_ptr<exposure> expose(std::span<std::byte> buffer) override;
  bool write(transfer_id id, bytes data, remote_region target) override;

  bool start_transfer(ofi::post::kind what, bytes local, remote_region remote, void* token,
                      transfer_id id);
  void take_next_piece(ofi::post& transfer) noexcept;
  ofi::post* begin_message(ofi::post::kind what, ofi::frame_header::kind marked) noexcept;
  void send_receipt() noexcept;
  void break_silence(const ofi::post& transfer) noexcept;
  void submit(ofi::post& next) noexcept;
  void defer(ofi::post& next) noexcept;
  bool hand_to_provider(ofi::post& next) noexcept;
  void on_refused(ofi::post& refused) noexcept;
  void hinder(ofi::post& held) noexcept;
  bool hold_early(std::uint32_t sequence, ofi::post& received) noexcept;
  void deliver(const ofi::post& received) noexcept;
  bool has_gone_quiet(bool complete) noexcept;
  [[nodiscard]] bool can_close_own_endpoint() noexcept;

  ofi_transport& owner_;
  peer_id peer_;
  bool dialled_;
  /// Null if the link shares its endpoint with others.
  std::shared_ptr<fid_ep> own_endpoint_;
  fid_ep* endpoint_;
  /// Set if the provider uses sockets.
  std::optional<ip_address> our_socket_;
  std::optional<ip_address> their_socket_;
  fi_addr_t address_;
  std::uint64_t token_;
  std::uint32_t our_slot_;
  std::uint32_t confirmed_ = first_frame;
  std::size_t most_in_flight_;
  /// If not 0, frames wait for receipts so as not to use up the receiver's buffers.
  std::uint32_t most_unconfirmed_;
  /// The next frame is taken even if a back-off has begun since `has_room`.
  bool room_promised_ = false;
  bool up_ = false;
  reactor::subscription opening_watch_;
  /// Nothing more is handed to the provider.
  bool stopped_ = false;
  /// An operation was lost, so no further frame counts as having left.
  bool failed_ = false;

  /// Frames in order until they have left, and other operations until they have completed.
  std::vector<ofi::post*> frames_;
  std::vector<ofi::post*> others_;
  /// Those of them that the provider has not taken yet, in order.
  std::vector<ofi::post*> deferred_;
  std::size_t with_provider_ = 0;

  /// The back-off lasts until all hindered operations have got through.
  std::size_t hindered_ = 0;
  ofi::backoff waits_;
  std::optional<clock::time_point> resume_at_;

  /// Frames that overtook an earlier one, the next to be delivered last.
  std::vector<ofi::post*> early_;

  clock::time_point silence_broken_;
  /// What transfers have queued since the peer was last sent anything that it will notice.
  std::size_t silent_bytes_ = 0;
  std::optional<clock::time_point> quiet_since_;
  unsigned quiet_checks_ = 0;
  unsigned closing_checks_ = 0;
  bool severed_ = false;
};

}  // namespace cofab::fabric
