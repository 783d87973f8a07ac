#pragma once

#include "fabric/connect/service_identity.hpp"
#include "fabric/connect/tcp.hpp"

namespace cofab::fabric {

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
