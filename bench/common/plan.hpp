// The command line that every side takes.
#pragma once

#include <algorithm>
#include <charconv>
#include <chrono>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "sweep.hpp"

namespace bench {

/// With no arguments the plan is empty, and the program only starts, passes a barrier and exits.
struct plan {
  std::string directory;               ///< Where the board is made.
  std::chrono::milliseconds budget{};  ///< How long to take samples of each workload.
  std::vector<workload> work;

  // These are set up once per process, so all workloads of a plan agree on them.
  int threads() const { return work.empty() ? 1 : work.front().threads; }
  int workers() const { return work.empty() ? 1 : work.front().workers; }
  int bystanders() const { return work.empty() ? 0 : work.front().bystanders(); }
};

inline const workload& find_workload(std::string_view name) {
  static const std::vector<workload> known = every_workload();
  const auto found = std::ranges::find(known, name, &workload::name);
  if (found == known.end()) {
    throw std::invalid_argument("there is no workload named " + std::string(name));
  }
  return *found;
}

inline std::chrono::milliseconds parse_milliseconds(std::string_view text) {
  unsigned count = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (failure != std::errc{} || end != text.data() + text.size()) {
    throw std::invalid_argument(std::string(text) + " is not a number of milliseconds");
  }
  return std::chrono::milliseconds{count};
}

inline plan parse_plan(int argc, char** argv) {
  if (argc == 1) {
    return {};
  }
  if (argc < 4) {
    throw std::invalid_argument(std::string("usage: ") + argv[0] +
                                " [SCRATCH_DIRECTORY MILLISECONDS WORKLOAD...]");
  }
  plan parsed{.directory = argv[1], .budget = parse_milliseconds(argv[2]), .work = {}};
  for (int i = 3; i < argc; ++i) {
    const workload& added = parsed.work.emplace_back(find_workload(argv[i]));
    if (added.threads != parsed.threads() || added.workers != parsed.workers() ||
        added.bystanders() != parsed.bystanders()) {
      throw std::invalid_argument(std::string(added.name) + " and " + argv[3] +
                                  " differ in threads, workers or ranks, so run them apart");
    }
  }
  return parsed;
}

}  // namespace bench
