#include "fabric/bootstrap/rendezvous/variables.hpp"

#include "fabric/bootstrap/directory_protocol.hpp"
#include "fabric/bootstrap/rendezvous/meeting.hpp"
#include "fabric/connect/ip_address.hpp"
#include "fabric/environment.hpp"

#include <fmt/core.h>

namespace cofab::fabric::rendezvous {
namespace {

using directory_protocol::secret_variable;
using environment::integer;
using environment::text;

constexpr int highest_port = 65'535;

template <class T>
T needed(std::optional<T> value, const char* name) {
  if (!value) {
    throw error(errc::invalid_argument,
                fmt::format("{} is not set, but a job that starts from the environment needs RANK, "
                            "WORLD_SIZE, MASTER_ADDR, MASTER_PORT and {}, a long random text that "
                            "is the same on every rank",
                            name, secret_variable));
  }
  return *std::move(value);
}

/// Not MASTER_PORT, which torchrun's store holds, nor its neighbour, which is often another job's.
/// Linux picks no port this high by itself.
int port_to_meet_at() {
  if (const auto chosen = integer("COFAB_RENDEZVOUS_PORT", 1, highest_port)) {
    return *chosen;
  }
  return 61'000 + needed(integer("MASTER_PORT", 1, highest_port), "MASTER_PORT") % 4000;
}

/// Empty if all ranks must be on this one.
std::string host_to_meet_at(int size) {
  std::string host = environment::lower_case(needed(text("MASTER_ADDR"), "MASTER_ADDR"));
  if (host.find(':') != std::string::npos && !host.starts_with('[')) {
    host = '[' + host + ']';
  }
  const auto number = ip_address::parse(host + ":0");
  if (!number && host.starts_with('[')) {
    throw error(errc::invalid_argument,
                fmt::format("MASTER_ADDR is \"{}\", but must be a name or an address, with no port",
                            text("MASTER_ADDR")->substr(0, 80)));
  }
  const bool loopback =
      host == "localhost" || host == "[::1]" || (number && host.starts_with("127."));
  return loopback || integer("LOCAL_WORLD_SIZE", 1, most_ranks) == size ? "" : host;
}

}  // namespace

bool is_described() { return text("RANK") && text("WORLD_SIZE"); }

bool is_asked_for() {
  return (is_described() && text("TORCHELASTIC_RUN_ID")) ||
         (text(secret_variable) && (text("RANK") || text("WORLD_SIZE")));
}

std::unique_ptr<directory> join(reactor& events, const network_settings& settings) {
  const int size = needed(integer("WORLD_SIZE", 1, most_ranks), "WORLD_SIZE");
  const int rank = needed(integer("RANK", 0, size - 1), "RANK");
  if (size == 1) {
    return nullptr;
  }
  const std::string shared = needed(text(secret_variable), secret_variable);
  const meeting terms{
      static_cast<peer_id>(rank), static_cast<peer_id>(size), secret(shared),
      host_to_meet_at(size),      port_to_meet_at(),          start_timeout(settings)};
  auto members = std::make_shared<gathering>(
      terms.rank, terms.size, rank == 0 ? meet_as_master(terms) : meet_as_member(terms));
  return join_gathering(events, std::move(members), shared);
}

}  // namespace cofab::fabric::rendezvous
