#pragma once

#include "fabric/connect/handshake.hpp"
#include "fabric/connect/tcp.hpp"

namespace cofab::fabric {

/// In a handshake with a service, and in the communicator that comes of it.
inline constexpr peer_id server_rank = 0;
inline constexpr peer_id client_rank = 1;

/// One side of the connections that hold a service's secret.
class service_identity {
 public:
  service_identity(const link_abilities& links, peer_id rank, const std::string& shared_secret)
      // So that no greeting between the ranks of a job passes, even under the same secret.
      : key_("service " + shared_secret), self_{rank, 2, key_, links} {}
  service_identity(const service_identity&) = delete;
  service_identity& operator=(const service_identity&) = delete;

  [[nodiscard]] const identity& get() const noexcept { return self_; }

 private:
  secret key_;
  identity self_;
};

/// A client's way to a link: it dials, and follows a server on this host to its Unix socket.
class service_call {
 public:
  struct order {
    std::vector<ip_address> addresses;
    std::string shared_secret;
    local_terms terms;
    std::chrono::nanoseconds patience;
  };

  /// One of the two is called, once, from the reactor. It may destroy this.
  service_call(const link_abilities& links, reactor& events, order wanted,
               std::function<void(handshake&)> on_established,
               std::function<void(failure)> on_failed);

 private:
  void dial();
  void on_dialled(tcp_dial::outcome dialled);
  void say_hello(unique_fd socket);
  void hear();
  void call_again();
  void fail(failure why);

  service_identity self_;
  reactor& events_;
  order order_;
  std::function<void(handshake&)> on_established_;
  std::function<void(failure)> on_failed_;
  std::unique_ptr<tcp_dial> dial_;
  std::unique_ptr<handshake> attempt_;
  std::optional<std::chrono::steady_clock::time_point> first_interruption_;
  reactor::subscription timer_;
};

}  // namespace cofab::fabric
