#include "fabric/connect/ip_address.hpp"

#include "fabric/posix.hpp"

#include <cofab/error.hpp>

#include <arpa/inet.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <memory>

namespace cofab::fabric {
namespace {

struct host_and_port {
  std::string host;
  std::uint16_t port = 0;
};

std::optional<host_and_port> split(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.find('\0') != std::string_view::npos) {
    return std::nullopt;
  }
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find(':') != std::string_view::npos) {
    return std::nullopt;
  }
  host_and_port parts{std::string(host)};
  const char* const end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data() + colon + 1, end, parts.port);
  if (problem != std::errc{} || stop != end || host.empty()) {
    return std::nullopt;
  }
  return parts;
}

/// Returns the status of `getaddrinfo`.
int look_up(const host_and_port& wanted, int flags, std::vector<ip_address>& found) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  const int status = getaddrinfo(wanted.host.c_str(), nullptr, &hints, &list);
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(list, freeaddrinfo);
  for (const addrinfo* each = list; each != nullptr; each = each->ai_next) {
    found.push_back(ip_address(*each->ai_addr).with_port(wanted.port));
  }
  return status;
}

template <class Call>
std::optional<ip_address> end_of(int socket, Call call) noexcept {
  sockaddr_storage name{};
  socklen_t size = sizeof name;
  auto* const generic = reinterpret_cast<sockaddr*>(&name);
  if (call(socket, generic, &size) != 0 ||
      (name.ss_family != AF_INET && name.ss_family != AF_INET6)) {
    return std::nullopt;
  }
  return ip_address(*generic);
}

bool is_routable(const sockaddr* address) noexcept {
  return address != nullptr &&
         (address->sa_family == AF_INET ||
          (address->sa_family == AF_INET6 &&
           !IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr)));
}

void put_ipv4_first(std::vector<ip_address>& addresses) {
  std::vector<ip_address> ordered;
  for (const bool ipv4 : {true, false}) {
    std::ranges::copy_if(addresses, std::back_inserter(ordered), [=](const ip_address& each) {
      return (each.family() == AF_INET) == ipv4;
    });
  }
  addresses = std::move(ordered);
}

}  // namespace

ip_address::ip_address(const sockaddr& given) noexcept {
  stored_.any.sa_family = given.sa_family;
  std::memcpy(&stored_, &given, size());
  if (family() == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&stored_.v6.sin6_addr)) {
    const sockaddr_in plain{AF_INET, stored_.v6.sin6_port, {stored_.v6.sin6_addr.s6_addr32[3]}, {}};
    stored_.v4 = plain;
  }
}

std::optional<ip_address> ip_address::parse(std::string_view text) {
  std::vector<ip_address> found;
  if (const auto parts = split(text); !parts || look_up(*parts, AI_NUMERICHOST, found) != 0) {
    return std::nullopt;
  }
  return found.front();
}

std::vector<ip_address> ip_address::resolve(std::string_view text) {
  const auto parts = split(text);
  if (!parts) {
    throw error(errc::invalid_argument,
                "an address is host:port or [IPv6 address]:port, with a port of 0 to 65535");
  }
  std::vector<ip_address> found;
  if (const int status = look_up(*parts, 0, found); status != 0) {
    throw error(errc::invalid_argument, fmt::format("{}: {}", parts->host, gai_strerror(status)));
  }
  put_ipv4_first(found);
  return found;
}

std::optional<ip_address> ip_address::of_socket(int socket) noexcept {
  return end_of(socket, getsockname);
}

std::optional<ip_address> ip_address::of_peer(int socket) noexcept {
  return end_of(socket, getpeername);
}

std::vector<ip_address> ip_address::of_this_host(const std::string& interface) {
  ifaddrs* list = nullptr;
  checked(getifaddrs(&list), "listing the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(list, freeifaddrs);
  std::vector<ip_address> found;
  for (const ifaddrs* each = list; each != nullptr; each = each->ifa_next) {
    const bool wanted = interface.empty() ? (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP
                                          : interface == each->ifa_name;
    if (wanted && is_routable(each->ifa_addr)) {
      found.emplace_back(*each->ifa_addr);
    }
  }
  put_ipv4_first(found);
  return found;
}

ip_address ip_address::with_port(std::uint16_t port) const noexcept {
  ip_address changed = *this;
  changed.stored_.v4.sin_port = htons(port);
  return changed;
}

std::string ip_address::str() const {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(get(), size(), host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return family() == AF_INET ? fmt::format("{}:{}", host.data(), port())
                             : fmt::format("[{}]:{}", host.data(), port());
}

bool ip_address::operator==(const ip_address& other) const noexcept {
  if (family() != other.family() || port() != other.port()) {
    return false;
  }
  return family() == AF_INET
             ? stored_.v4.sin_addr.s_addr == other.stored_.v4.sin_addr.s_addr
             : IN6_ARE_ADDR_EQUAL(&stored_.v6.sin6_addr, &other.stored_.v6.sin6_addr);
}

}  // namespace cofab::fabric
