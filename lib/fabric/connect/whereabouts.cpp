#include "fabric/connect/whereabouts.hpp"

#include "fabric/secret.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <memory>

namespace cofab::fabric {
namespace {

constexpr char separator = ',';

std::string_view take_field(std::string_view& rest) noexcept {
  const std::string_view field = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), field.size() + 1));
  return field;
}

}  // namespace

std::uint64_t host_identity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat space{};
  stat("/proc/thread-self/ns/net", &space);
  // Machines that were restored from one snapshot differ only by name.
  utsname system{};
  uname(&system);
  const signature digest =
      secret(fmt::format("{} {} {} {}", boot, space.st_ino, +system.nodename, geteuid())).sign({});
  std::uint64_t identity = 0;
  std::memcpy(&identity, digest.data(), sizeof identity);
  return identity | 1;
}

std::optional<whereabouts> whereabouts::parse(std::string_view text) {
  if (text.size() > longest_text) {
    return std::nullopt;
  }
  whereabouts found;
  const std::string_view host = take_field(text);
  const char* const end = std::to_address(host.end());
  const auto [stop, problem] = std::from_chars(std::to_address(host.begin()), end, found.host, 16);
  found.socket_name = take_field(text);
  if (problem != std::errc{} || stop != end || found.socket_name.empty()) {
    return std::nullopt;
  }
  while (!text.empty()) {
    const auto address = ip_address::parse(take_field(text));
    if (!address) {
      return std::nullopt;
    }
    found.addresses.push_back(*address);
  }
  return found;
}

std::string whereabouts::str() const {
  std::string text = fmt::format("{:x}{}{}", host, separator, socket_name);
  for (const ip_address& address : addresses) {
    if (const std::string next = separator + address.str();
        text.size() + next.size() <= longest_text) {
      text += next;
    }
  }
  return text;
}

std::vector<ip_address> whereabouts::addresses_worth_trying() const {
  const std::vector<ip_address> own = ip_address::of_this_host();
  std::vector<ip_address> foreign = addresses;
  std::erase_if(foreign, [&](const ip_address& each) {
    return std::ranges::find(own, each.with_port(0)) != own.end();
  });
  // It may be another user's process on this machine.
  return foreign.empty() ? addresses : foreign;
}

}  // namespace cofab::fabric
