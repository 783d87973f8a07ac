#include "fabric/connect/entrance.hpp"

#include "fabric/connect/tcp.hpp"

namespace cofab::fabric {

entrance::entrance(const identity& self, reactor& events, reception::handler on_greeted)
    : self_(self),
      events_(events),
      on_greeted_(std::move(on_greeted)),
      local_callers_(
          self, events, local_.descriptor(), [this] { return local_.accept(); }, on_greeted_) {}

ip_address entrance::open_to_network(const ip_address& local, std::chrono::nanoseconds patience) {
  remote_ = listen_on(local);
  remote_callers_.emplace(
      self_, events_, remote_.get(),
      [this, patience] { return accept_from(remote_.get(), patience); }, on_greeted_);
  return ip_address::of_socket(remote_.get()).value_or(local);
}

std::vector<ip_address> entrance::open_to_other_hosts(const std::string& interface,
                                                      std::chrono::nanoseconds patience) {
  std::vector<ip_address> addresses = ip_address::of_this_host(interface);
  if (!interface.empty() && !addresses.empty()) {
    return {open_to_network(addresses.front(), patience)};
  }
  if (!interface.empty()) {
    addresses = ip_address::of_this_host();
  }
  if (addresses.empty()) {
    throw error(errc::unsupported,
                "the job spans hosts, but this one has no network address other than loopback");
  }
  sockaddr_storage anywhere{};
  anywhere.ss_family = static_cast<sa_family_t>(addresses.back().family());
  const std::uint16_t port =
      open_to_network(ip_address(reinterpret_cast<sockaddr&>(anywhere)), patience).port();
  for (ip_address& each : addresses) {
    each = each.with_port(port);
  }
  return addresses;
}

}  // namespace cofab::fabric
