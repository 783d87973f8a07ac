#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cofab::fabric {

/// An IPv4 or IPv6 address with a port.
class ip_address {
 public:
  /// An IPv4 address that is wrapped in IPv6 comes out as IPv4.
  explicit ip_address(const sockaddr& given) noexcept;

  /// From "10.0.0.1:80" or "[fd00::1]:80".
  static std::optional<ip_address> parse(std::string_view text);

  /// The same for a host name too, which may block. Throws `invalid_argument`.
  static std::vector<ip_address> resolve(std::string_view text);

  /// The two ends of a socket. Empty unless it is an IP socket.
  static std::optional<ip_address> of_socket(int socket) noexcept;
  static std::optional<ip_address> of_peer(int socket) noexcept;

  /// Those by which other hosts might reach this one, or else all of `interface`. IPv4 is first.
  static std::vector<ip_address> of_this_host(const std::string& interface = {});

  [[nodiscard]] const sockaddr* get() const noexcept { return &stored_.any; }
  [[nodiscard]] int family() const noexcept { return stored_.any.sa_family; }
  [[nodiscard]] socklen_t size() const noexcept {
    return family() == AF_INET ? sizeof stored_.v4 : sizeof stored_.v6;
  }

  [[nodiscard]] std::uint16_t port() const noexcept { return ntohs(stored_.v4.sin_port); }
  [[nodiscard]] ip_address with_port(std::uint16_t port) const noexcept;

  /// As `parse` reads it.
  [[nodiscard]] std::string str() const;

  bool operator==(const ip_address& other) const noexcept;

 private:
  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
  } stored_{};
};

}  // namespace cofab::fabric
