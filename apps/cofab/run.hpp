#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace cofab::command {

inline constexpr int max_ranks = 4096;

struct run_options {
  int ranks = 1;
  bool bind = true;
  bool label = false;
  bool keep_going = false;
  /// The only rank whose failure is the job's.
  std::optional<int> status_from{};
  std::chrono::milliseconds grace{3000};
  std::optional<std::chrono::milliseconds> hang_timeout{};
  std::vector<std::string> program;  ///< Its name, then its arguments.
};

/// `cofab run`: runs a job on this host to its end, and returns the exit status.
int run(const run_options& options);

}  // namespace cofab::command
