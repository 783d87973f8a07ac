// The command line that every side takes.
#pragma once

#include <algorithm>
#include <charconv>
#include <chrono>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "workloads.hpp"

namespace bench {

/// With no arguments the plan is empty, and the program only starts, passes a barrier and exits.
struct plan {
  std::string directory;               ///< Where the board is made.
  std::chrono::milliseconds budget{};  ///< How long to take samples of each workload.
  std::vector<workload> work;
};

inline const workload& find_workload(std::string_view name) {
  const auto* found = std::ranges::find(workloads, name, &workload::name);
  if (found == workloads.end()) {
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
    parsed.work.push_back(find_workload(argv[i]));
  }
  return parsed;
}

}  // namespace bench
