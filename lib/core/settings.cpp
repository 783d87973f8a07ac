#include "core/settings.hpp"

#include "fabric/environment.hpp"

#include <fmt/core.h>

namespace cofab::detail {
namespace {

namespace environment = fabric::environment;
using namespace std::chrono_literals;

constexpr int most_workers = 1024;
constexpr int largest_trace_limit = 1 << 20;

void validate(const rnr_options& rnr) {
  const auto require = [](bool holds, const std::string& complaint) {
    if (!holds) {
      throw error(errc::invalid_argument, complaint);
    }
  };
  require(rnr.retry >= 0 && rnr.retry <= rnr_options::retry_for_ever,
          fmt::format("options.rnr.retry is {}, but must be from 0 to 7 (for ever)", rnr.retry));
  require(rnr.resend <= rnr_resend::none, "options.rnr.resend must be provider, cofab or none");
  require(rnr.backoff_min > 0s, "options.rnr.backoff_min must be positive");
  require(rnr.backoff_min <= rnr.backoff_max,
          "options.rnr.backoff_min (COFAB_RNR_BACKOFF_MIN) must not exceed options.rnr.backoff_max "
          "(COFAB_RNR_BACKOFF_MAX)");
  require(rnr.deadline.value_or(0s) >= 0s, "options.rnr.deadline must not be negative");
}

}  // namespace

int default_workers() { return environment::integer("COFAB_WORKERS", 1, most_workers).value_or(1); }
std::string default_provider() { return environment::text("COFAB_PROVIDER").value_or(""); }
std::string default_interface() { return environment::text("COFAB_INTERFACE").value_or(""); }
bool default_shared_memory() { return environment::flag("COFAB_SHARED_MEMORY").value_or(true); }

std::chrono::nanoseconds default_peer_timeout() {
  return environment::duration("COFAB_PEER_TIMEOUT").value_or(30s);
}

bool default_inspect() { return environment::flag("COFAB_INSPECT").value_or(true); }

std::optional<std::chrono::nanoseconds> default_hang_timeout() {
  constexpr const char* name = "COFAB_HANG_TIMEOUT";
  return environment::is_set_to(name, "none") ? std::nullopt : environment::duration(name);
}

std::string default_trace() { return environment::text("COFAB_TRACE").value_or(""); }

int default_trace_limit() {
  return environment::integer("COFAB_TRACE_LIMIT", 1, largest_trace_limit).value_or(256);
}

bool default_standalone() { return environment::flag("COFAB_STANDALONE").value_or(false); }

options validated(options given) {
  if (given.workers < 1 || given.workers > most_workers) {
    throw error(errc::invalid_argument,
                fmt::format("options.workers is {}, but must be from 1 to {}", given.workers,
                            most_workers));
  }
  if (given.peer_timeout <= 0s) {
    throw error(errc::invalid_argument, "options.peer_timeout must be positive");
  }
  if (given.hang_timeout.value_or(1s) <= 0s) {
    throw error(errc::invalid_argument, "options.hang_timeout must be positive");
  }
  if (given.trace_limit < 1 || given.trace_limit > largest_trace_limit) {
    throw error(errc::invalid_argument,
                fmt::format("options.trace_limit is {}, but must be from 1 to {} MiB",
                            given.trace_limit, largest_trace_limit));
  }
  validate(given.rnr);
  given.provider = environment::lower_case(environment::trimmed(given.provider));
  given.interface = environment::trimmed(given.interface);
  return given;
}

fabric::network_settings network_settings_of(const options& valid) {
  return {valid.provider,     valid.interface, valid.shared_memory,
          valid.peer_timeout, valid.rnr,       valid.standalone};
}

}  // namespace cofab::detail
