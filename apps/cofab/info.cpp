#include "info.hpp"

#include "core/settings.hpp"
#include "fabric/environment.hpp"
#include "fabric/ofi/efa.hpp"
#include "fabric/ofi/endpoint.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <set>

namespace cofab::command {
namespace {

std::string text_of(std::chrono::nanoseconds time) {
  const double seconds = std::chrono::duration<double>(time).count();
  return seconds >= 1      ? fmt::format("{:g}s", seconds)
         : seconds >= 1e-3 ? fmt::format("{:g}ms", seconds * 1e3)
                           : fmt::format("{:g}us", seconds * 1e6);
}

/// They may be misspelt.
void print_other_variables(const std::set<std::string_view>& settings) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "="));
    if (name.starts_with("COFAB_") && !settings.contains(name)) {
      fmt::print("  {} is set, but is none of these\n", name);
    }
  }
}

void print_settings(const options& settings) {
  std::set<std::string_view> shown;
  const auto print = [&](const char* name, const char* variable, const std::string& value) {
    shown.insert(variable);
    fmt::print("  {:<17}{:<13}{}{}\n", name, value, variable,
               fabric::environment::text(variable) ? "" : " is not set");
  };
  const auto or_automatic = [](const std::string& text) {
    return text.empty() ? "automatic" : text;
  };
  fmt::print("Settings\n");
  print("workers", "COFAB_WORKERS", fmt::to_string(settings.workers));
  print("provider", "COFAB_PROVIDER", or_automatic(settings.provider));
  print("interface", "COFAB_INTERFACE", or_automatic(settings.interface));
  print("shared_memory", "COFAB_SHARED_MEMORY", settings.shared_memory ? "1" : "0");
  print("peer_timeout", "COFAB_PEER_TIMEOUT", text_of(settings.peer_timeout));
  const rnr_options& rnr = settings.rnr;
  print("rnr.retry", "COFAB_RNR_RETRY", fmt::to_string(rnr.retry));
  print("rnr.resend", "COFAB_RNR_RESEND", std::string(to_string(rnr.resend)));
  print("rnr.backoff_min", "COFAB_RNR_BACKOFF_MIN", text_of(rnr.backoff_min));
  print("rnr.backoff_max", "COFAB_RNR_BACKOFF_MAX", text_of(rnr.backoff_max));
  print("rnr.deadline", "COFAB_RNR_DEADLINE", rnr.deadline ? text_of(*rnr.deadline) : "none");
  print("rnr.seed", "COFAB_RNR_SEED", rnr.seed ? fmt::to_string(*rnr.seed) : "random");
  print("inspect", "COFAB_INSPECT", settings.inspect ? "1" : "0");
  print("hang_timeout", "COFAB_HANG_TIMEOUT",
        settings.hang_timeout ? text_of(*settings.hang_timeout) : "none");
  print("trace", "COFAB_TRACE", settings.trace.empty() ? "none" : settings.trace + ' ');
  print("trace_limit", "COFAB_TRACE_LIMIT", fmt::format("{} MiB", settings.trace_limit));
  print("standalone", "COFAB_STANDALONE", settings.standalone ? "1" : "0");
  print_other_variables(shown);
}

void print_providers() {
  const std::vector<fabric::provider> found = fabric::find_providers();
  fmt::print("\nProviders of libfabric {}, best first\n", fabric::ofi::library_version());
  std::vector<std::string> printed;
  for (const fabric::provider& each : found) {
    if (std::ranges::count(printed, each.name()) != 0) {
      continue;
    }
    printed.push_back(each.name());
    std::vector<std::string> interfaces;
    for (const fabric::provider& same : found) {
      if (same.name() == each.name() && std::ranges::count(interfaces, same.interface()) == 0) {
        interfaces.push_back(same.interface());
      }
    }
    fmt::print("  {:<15}{:<12} {}\n", each.name(), fmt::format("{}", fmt::join(interfaces, ", ")),
               each.traits->merit);
  }
}

void print_choice(const options& settings, const fabric::provider& chosen) {
  fmt::print("\nChosen: {} on {}\n", chosen.name(), chosen.interface());
  fmt::print("  provider: {}\n", settings.provider.empty()
                                     ? fmt::format("the best one found ({})", chosen.traits->merit)
                                     : "named by COFAB_PROVIDER");
  fmt::print("  interface: {}\n", !settings.interface.empty() ? "named by COFAB_INTERFACE"
                                  : chosen.interface() == "lo"
                                      ? "loopback on one host, and else one that reaches the peers"
                                      : "the provider's first");
  fmt::print("Ranks on this host talk through {}.\n",
             settings.shared_memory ? "shared memory, and do not use libfabric" : "this provider");
}

/// Only EFA has anything to read back, and opening other endpoints has side effects.
rnr_policy policy_on(fabric::provider chosen, const rnr_options& wanted) {
  return chosen.is_efa() ? fabric::ofi::endpoint(std::move(chosen), wanted).policy()
                         : fabric::policy_without_nic("libfabric " + chosen.name(), wanted);
}

std::string describe_resend(const rnr_policy& policy) {
  if (!policy.resend) {
    return "never needed";
  }
  if (policy.resend == rnr_resend::none) {
    return "none: a refused packet ends the link to its peer";
  }
  return fmt::format("{}, after {} to {}", to_string(*policy.resend), text_of(policy.backoff_min),
                     text_of(policy.backoff_max));
}

}  // namespace

void print_policy(const rnr_policy& policy) {
  fmt::print("\nRNR policy in force on {}\n", policy.transport);
  fmt::print("  NIC retries: {}\n", !policy.retry ? "not applicable"
                                    : policy.retry == rnr_options::retry_for_ever
                                        ? "for ever"
                                        : fmt::to_string(*policy.retry));
  fmt::print("  resend: {}\n", describe_resend(policy));
  fmt::print("  deadline: {}\n",
             policy.deadline ? text_of(*policy.deadline) : "none, so a send waits for a slow peer");
  if (!policy.note.empty()) {
    fmt::print("  {}\n", policy.note);
  }
}

int info() {
  fmt::print("cofab {}\n\n", COFAB_VERSION);
  const options settings = detail::validated({});
  print_settings(settings);
  const fabric::network_settings network = detail::network_settings_of(settings);
  fabric::efa::prepare_environment(network);
  print_providers();
  fabric::provider chosen = fabric::choose_provider(network);
  print_choice(settings, chosen);
  print_policy(policy_on(std::move(chosen), settings.rnr));
  return 0;
}

}  // namespace cofab::command
