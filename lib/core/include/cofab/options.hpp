#pragma once

#include <cofab/rnr.hpp>

#include <chrono>
#include <optional>
#include <string>

namespace cofab {
namespace detail {

int default_workers();
std::string default_provider();
std::string default_interface();
bool default_shared_memory();
std::chrono::nanoseconds default_peer_timeout();
bool default_inspect();
std::optional<std::chrono::nanoseconds> default_hang_timeout();
std::string default_trace();
int default_trace_limit();
bool default_standalone();

}  // namespace detail

/// Settings of a runtime. A member that is not given comes from the environment variable named
/// beside it; a bad value there throws `invalid_argument`.
struct options {
  /// COFAB_WORKERS. How many threads run tasks.
  int workers = detail::default_workers();

  /// COFAB_PROVIDER. A libfabric provider; empty means the best one found.
  std::string provider = detail::default_provider();

  /// COFAB_INTERFACE. The network interface or device for libfabric. Empty means loopback in a
  /// job on one host, and otherwise one that reaches the peers.
  std::string interface = detail::default_interface();

  /// COFAB_SHARED_MEMORY. If false, ranks on one host talk through libfabric too.
  bool shared_memory = detail::default_shared_memory();

  /// COFAB_PEER_TIMEOUT. How long to keep trying a peer that cannot be reached. A peer that is
  /// merely busy never times out.
  std::chrono::nanoseconds peer_timeout = detail::default_peer_timeout();

  /// What a sender does when its receiver is not ready.
  rnr_options rnr{};

  /// COFAB_INSPECT. Whether the rank tells this user's processes on this host what it waits for.
  bool inspect = detail::default_inspect();

  /// COFAB_HANG_TIMEOUT. A rank that has waited this long for others, with no progress, prints its
  /// part of the report to standard error, and goes on waiting.
  std::optional<std::chrono::nanoseconds> hang_timeout = detail::default_hang_timeout();

  /// COFAB_TRACE. The folder in which each rank writes its timeline; empty means none.
  std::string trace = detail::default_trace();

  /// COFAB_TRACE_LIMIT. The size in MiB at which a rank's timeline ends.
  int trace_limit = detail::default_trace_limit();

  /// COFAB_STANDALONE. If true, the process is a job of one, whatever launcher it runs under. A
  /// runtime that is made of a `process_group` ignores this.
  bool standalone = detail::default_standalone();
};

}  // namespace cofab
