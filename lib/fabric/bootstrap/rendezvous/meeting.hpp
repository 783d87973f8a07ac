#pragma once

#include "fabric/bootstrap/gathering.hpp"
#include "fabric/bootstrap/rendezvous/conversation.hpp"

#include <chrono>

namespace cofab::fabric::rendezvous {

using clock = std::chrono::steady_clock;

/// Between two calls of a member.
inline constexpr std::chrono::milliseconds longest_pause{200};

/// After this, rank 0 frees the place of a member whose host is gone.
inline constexpr std::chrono::seconds longest_silence{20};

struct meeting {
  peer_id rank;
  peer_id size;
  secret key;
  /// Where rank 0 listens. Without a host, it is a Unix socket that is named after the port.
  std::string host;
  int port;
  std::chrono::nanoseconds patience;
  /// Only a loopback MASTER_ADDR says that no rank is on another host.
  bool presumes_one_host = false;

  [[nodiscard]] std::string socket_name() const;
  [[nodiscard]] std::string place() const;
};

gathering::exchange meet_as_master(meeting terms);
gathering::exchange meet_as_member(meeting terms);

/// Waits for `poll` events. Returns false at the deadline.
bool wait_for(int descriptor, short events, clock::time_point deadline) noexcept;

/// A conversation on a socket that does not block. `terms` must outlive it.
class line {
 public:
  /// Sends the opening.
  line(unique_fd socket, const meeting& terms);

  [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }
  [[nodiscard]] bool opened() const noexcept { return talk_.opened(); }
  [[nodiscard]] bool closed() const noexcept { return closed_; }

  /// The next message, if all of it has arrived. Throws `stranger`.
  std::optional<message> receive();

  /// If it cannot all be sent by the deadline, the line counts as closed.
  void send(const message& out, clock::time_point deadline);
  void refuse();

 private:
  void write(std::string_view rest, clock::time_point deadline) noexcept;

  unique_fd socket_;
  conversation talk_;
  bool closed_ = false;
};

}  // namespace cofab::fabric::rendezvous
