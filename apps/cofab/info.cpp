#include "info.hpp"

#include "core/settings.hpp"
#include "fabric/environment.hpp"
#include "fabric/ofi/providers.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cofab::command {
namespace {

void print_settings(const options& settings) {
  const auto print = [](const char* name, const char* variable, const std::string& value) {
    fmt::print("  {:<15}{:<13}{}{}\n", name, value, variable,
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
  print("peer_timeout", "COFAB_PEER_TIMEOUT",
        fmt::format("{:g}s", std::chrono::duration<double>(settings.peer_timeout).count()));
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

void print_choice(const options& settings) {
  const fabric::provider chosen = fabric::choose_provider(detail::network_settings_of(settings));
  fmt::print("\nChosen: {} on {}\n", chosen.name(), chosen.interface());
  fmt::print("  provider: {}\n", settings.provider.empty()
                                     ? fmt::format("the best one found ({})", chosen.traits->merit)
                                     : "named by COFAB_PROVIDER");
  fmt::print("  interface: {}\n", !settings.interface.empty() ? "named by COFAB_INTERFACE"
                                  : chosen.interface() == "lo"
                                      ? "loopback, as a job runs on one host"
                                      : "the provider's first");
  fmt::print("Ranks on this host talk through {}.\n",
             settings.shared_memory ? "shared memory, and do not use libfabric" : "this provider");
}

}  // namespace

int info() try {
  fmt::print("cofab {}\n\n", COFAB_VERSION);
  const options settings = detail::validated({});
  print_settings(settings);
  print_providers();
  print_choice(settings);
  return 0;
} catch (const error& problem) {
  std::fflush(stdout);
  fmt::print(stderr, "cofab: {}\n", problem.what());
  return 1;
}

}  // namespace cofab::command
