#pragma once

#include <string>

namespace cofab::detail {

/// What the system says of a process.
struct process_status {
  /// As `ps` shows it, or 0 if there is no such process.
  char state = 0;
  int parent = 0;
  std::string command;
  /// Whether it has begun to exit. Its peers may notice that long before it can be reaped.
  bool exiting = false;
};

process_status status_of(int process);

}  // namespace cofab::detail
