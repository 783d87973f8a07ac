#pragma once

#include "fabric/connect/reception.hpp"

namespace cofab::fabric {

/// Where others call this process: a Unix socket, and a TCP socket if other hosts are to call.
class entrance {
 public:
  entrance(const identity& self, reactor& events, reception::handler on_greeted);

  /// Listens at `local` too. Returns it with the port that it got.
  ip_address open_to_network(const ip_address& local, std::chrono::nanoseconds patience);

  /// The same on `interface` or, unless that has an IP address, on all. Returns the addresses.
  std::vector<ip_address> open_to_other_hosts(const std::string& interface,
                                              std::chrono::nanoseconds patience);

  [[nodiscard]] const std::string& socket_name() const noexcept { return local_.name(); }

 private:
  const identity& self_;
  reactor& events_;
  reception::handler on_greeted_;
  local_listener local_{SOCK_STREAM};
  reception local_callers_;
  unique_fd remote_;
  std::optional<reception> remote_callers_;
};

}  // namespace cofab::fabric
