#pragma once

#include "fabric/connect/ip_address.hpp"

namespace cofab::fabric {

/// Equal for the processes that can reach each other's Unix sockets: those of one user in one
/// network namespace of one machine. Never 0.
std::uint64_t host_identity();

/// Where a process listens, as it tells the directory.
struct whereabouts {
  static constexpr std::size_t longest_text = 512;

  static std::optional<whereabouts> parse(std::string_view text);

  /// Addresses that would make it longer than `longest_text` are left out.
  [[nodiscard]] std::string str() const;

  /// Without addresses, it is in a job on one host.
  [[nodiscard]] bool is_on_this_host() const {
    return addresses.empty() || host == host_identity();
  }

  /// An address that this host has too, as on a container bridge, would only lead back here.
  [[nodiscard]] std::vector<ip_address> addresses_worth_trying() const;

  std::uint64_t host = 0;
  std::string socket_name;
  std::vector<ip_address> addresses;
};

}  // namespace cofab::fabric
