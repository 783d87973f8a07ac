#pragma once

#include "fabric/connect/channel.hpp"
#include "fabric/network.hpp"
#include "fabric/wire.hpp"

#include <optional>
#include <vector>

namespace cofab::fabric {

/// A link as the connection that owns it sees it.
class transport_link : public link {
 public:
  using link::link;

  [[nodiscard]] std::uint32_t frames_received() const noexcept { return received_; }

  /// After `wind_down`: the peer has had this many frames, whatever the provider has reported.
  void count_as_left(std::uint32_t count) noexcept {
    if (count - left_ <= sent_ - left_) {
      left_ = count;
    }
  }

  /// Starts the link. `link_events::on_up` follows, now or from a later poll.
  virtual void activate() noexcept = 0;

  [[nodiscard]] virtual bool is_up() const noexcept { return true; }

  /// The link is ending without the peer's knowledge. Sees to it that no transfer goes on when the
  /// peer, or its silent host, is heard from again. `wind_down` follows.
  virtual void sever(bool /*host_is_silent*/) noexcept {}

  /// Whether the frames sent so far reach the peer even if this process exits now.
  [[nodiscard]] virtual bool safe_to_close() const noexcept = 0;

  /// The peer is gone. Call this now and then: it delivers what has arrived, and returns true once
  /// nothing more can arrive and the transport has let go of the callers' buffers.
  /// `complete` says that the peer's last frame is known to be here.
  virtual bool wind_down(bool complete) noexcept = 0;

 protected:
  std::uint32_t received_ = first_frame;
};

/// What one side tells the other in the handshake, so that it can open a link.
struct offer {
  /// The number by which the side that offers knows its peer.
  std::uint32_t slot = 0;
  std::uint32_t address_size = 0;
  std::array<std::byte, 128> address{};
  fixed_text<64> provider;
};

/// What a transport has made for its offer, and gets back to open the link.
struct link_makings {
  /// These are passed to the peer.
  std::vector<unique_fd> descriptors;
  std::shared_ptr<void> endpoint;
};

/// All that a finished handshake has settled.
struct link_terms {
  peer_id peer;
  bool dialled;
  offer theirs;
  link_makings& ours;
  std::span<const unique_fd> their_descriptors;
  /// Known only to the two ends.
  std::uint64_t token;
  channel& side_channel;
};

/// How a transport reports to the network that owns it.
struct transport_host {
  /// The link cannot go on. It is not destroyed from inside this call.
  void on_broken(peer_id peer, std::string reason, errc code = errc::peer_failed) const noexcept {
    owner.drop(peer, {code, std::move(reason)});
  }

  /// Whether it is a service or a client. Their numbers follow the ranks', and are used again.
  [[nodiscard]] bool is_outside_job(peer_id peer) const noexcept { return peer >= owner.size(); }

  network& owner;
  link_events& events;
};

/// A kind of link, as the handshake sees it.
class transport {
 public:
  virtual offer make_offer(peer_id peer, bool dialled, const channel& side_channel,
                           link_makings& made) = 0;

  virtual std::unique_ptr<transport_link> open(const link_terms& terms) = 0;

 protected:
  ~transport() = default;
};

}  // namespace cofab::fabric
