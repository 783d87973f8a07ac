#pragma once

#include <cofab/inspect.hpp>

#include <optional>

namespace cofab::command {

struct inspect_options {
  std::optional<int> process;
  bool json = false;
  std::chrono::nanoseconds patience = default_patience;
};

/// `cofab inspect`: prints the report on a job, and returns the exit status.
int inspect(const inspect_options& options);

}  // namespace cofab::command
