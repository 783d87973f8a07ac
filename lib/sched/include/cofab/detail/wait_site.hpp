#pragma once

#include <source_location>

namespace cofab::detail {

/// How a report names a wait that involves no other rank.
struct wait_site {
  /// Null for an operation of another library.
  const char* name = nullptr;
  std::source_location where{};
};

/// Reports tell this wait from the others, since no thread can end it.
inline constexpr const char* spawned_task_wait = "wait for a spawned task";

}  // namespace cofab::detail
