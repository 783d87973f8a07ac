#pragma once

#include "fabric/connect/service_call.hpp"
#include "fabric/connect/service_door.hpp"
#include "fabric/connect/session.hpp"

#include <unordered_map>

namespace cofab::fabric {

/// The links to processes outside the job: the clients of our services, and the services that we
/// call. The layer above picks their peer numbers, and hears of them as it does of ranks.
class switchboard {
 public:
  switchboard(reactor& events, link_events& listener, link_abilities links,
              std::chrono::nanoseconds patience);

  /// It listens until `close`. Throws if it cannot.
  const service_door& open(service_door::order wanted);
  void close(const service_door& door) noexcept;

  /// `on_up` or `on_down` follows for the peer in `terms`.
  void call(std::vector<ip_address> addresses, std::string shared_secret, local_terms terms);

  /// For a server whose link has been up.
  [[nodiscard]] std::uint32_t context_of(peer_id server) const { return lines_.at(server).context; }

  /// Ends a call or a link in good order. Ask until it returns true; the peer is forgotten then.
  /// `on_down` comes before that only if there was a link.
  bool hang_up(peer_id peer) noexcept;

  /// For the timers of the layer above.
  [[nodiscard]] reactor& events() const noexcept { return events_; }

  // As in `network`.
  void drop(peer_id peer, failure why) noexcept;
  void leave() noexcept;
  [[nodiscard]] bool has_left() const noexcept;

 private:
  struct line {
    std::optional<service_call> calling;
    std::optional<session> open;
    std::uint32_t context = 0;
  };

  session& begin_session(handshake& done);

  link_abilities links_;
  reactor& events_;
  link_events& listener_;
  std::chrono::nanoseconds patience_;
  std::unordered_map<peer_id, line> lines_;
  std::list<service_door> doors_;
};

}  // namespace cofab::fabric
