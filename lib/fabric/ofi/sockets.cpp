#include "fabric/ofi/sockets.hpp"

#include <cstdlib>
#include <filesystem>

namespace cofab::fabric::ofi {
namespace {

template <class Predicate>
bool shut_down_if(Predicate wanted) noexcept {
  bool any = false;
  std::error_code ignored;
  for (std::filesystem::directory_iterator each("/proc/self/fd", ignored), end; each != end;
       each.increment(ignored)) {
    const auto socket = static_cast<int>(std::strtol(each->path().filename().c_str(), {}, 10));
    if (wanted(socket)) {
      shutdown(socket, SHUT_RDWR);
      any = true;
    }
  }
  return any;
}

bool has_option(int socket, int name, int wanted) noexcept {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(socket, SOL_SOCKET, name, &value, &size) == 0 && value == wanted;
}

}  // namespace

void shut_down_connections_to(const ip_address& theirs) noexcept {
  shut_down_if([&](int socket) {
    return ip_address::of_peer(socket) == theirs && has_option(socket, SO_TYPE, SOCK_STREAM);
  });
}

bool shut_down_connections_at(const ip_address& ours,
                              const std::optional<ip_address>& host) noexcept {
  return shut_down_if([&](int socket) {
    if (ip_address::of_socket(socket) != ours || !has_option(socket, SO_TYPE, SOCK_STREAM) ||
        has_option(socket, SO_ACCEPTCONN, 1)) {
      return false;
    }
    const auto remote = ip_address::of_peer(socket);
    return !host || (remote && remote->with_port(host->port()) == host);
  });
}

}  // namespace cofab::fabric::ofi
