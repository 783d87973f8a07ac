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
                            "is the same on every rank; {}",
                            name, secret_variable, how_to_stand_alone));
  }
  return *std::move(value);
}

std::optional<int> world_size() { return integer("WORLD_SIZE", 1, most_ranks); }
std::optional<int> master_port() { return integer("MASTER_PORT", 1, highest_port); }

/// On TCP it is not MASTER_PORT, which torchrun's store holds, nor its neighbour, which is often
/// another job's. Linux picks no port this high by itself.
int port_to_meet_at(bool on_one_host) {
  if (const auto chosen = integer("COFAB_RENDEZVOUS_PORT", 1, highest_port)) {
    return *chosen;
  }
  const int given = needed(master_port(), "MASTER_PORT");
  return on_one_host ? given : 61'000 + given % 4000;
}

/// Jobs may share a secret, and their ports may lead to the same one.
secret key_of_this_job(const std::string& shared) {
  return secret(fmt::format("{}\n{}\n{}", master_port().value_or(0),
                            text("TORCHELASTIC_RUN_ID").value_or(""), shared));
}

std::string master_host() {
  std::string host = environment::lower_case(needed(text("MASTER_ADDR"), "MASTER_ADDR"));
  if (host.find(':') != std::string::npos && !host.starts_with('[')) {
    host = '[' + host + ']';
  }
  if (host.starts_with('[') && !ip_address::parse(host + ":0")) {
    throw error(errc::invalid_argument,
                fmt::format("MASTER_ADDR is \"{}\", but must be a name or an address, with no port",
                            text("MASTER_ADDR")->substr(0, 80)));
  }
  return host;
}

bool names_loopback(const std::string& host) {
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && ip_address::parse(host + ":0"));
}

meeting terms_of(int rank, int size, const std::string& shared, const network_settings& settings) {
  const std::string host = master_host();
  const auto ranks_here = integer("LOCAL_WORLD_SIZE", 1, most_ranks);
  const bool on_one_host = ranks_here ? ranks_here == size : names_loopback(host);
  return {.rank = static_cast<peer_id>(rank),
          .size = static_cast<peer_id>(size),
          .key = key_of_this_job(shared),
          .host = on_one_host ? "" : host,
          .port = port_to_meet_at(on_one_host),
          .patience = start_timeout(settings),
          .presumes_one_host = on_one_host && !ranks_here};
}

}  // namespace

bool is_asked_for() {
  // Only torchrun is believed about a job of one: each rank of mpirun may have inherited that.
  return text("RANK") && text("WORLD_SIZE") && text("MASTER_ADDR") &&
         (text("TORCHELASTIC_RUN_ID") || (text(secret_variable) && world_size() > 1));
}

bool is_attempted() {
  return (text("WORLD_SIZE") && text("MASTER_ADDR")) ||
         (text(secret_variable) && (text("RANK") || text("WORLD_SIZE")));
}

std::unique_ptr<directory> join(reactor& events, const network_settings& settings) {
  const int size = needed(world_size(), "WORLD_SIZE");
  const auto given_rank = integer("RANK", 0, size - 1);
  if (size == 1) {
    return nullptr;
  }
  const int rank = needed(given_rank, "RANK");
  const std::string shared = needed(text(secret_variable), secret_variable);
  const meeting terms = terms_of(rank, size, shared, settings);
  auto members = std::make_shared<gathering>(
      terms.rank, terms.size, rank == 0 ? meet_as_master(terms) : meet_as_member(terms));
  return join_gathering(events, std::move(members), shared);
}

}  // namespace cofab::fabric::rendezvous
