#pragma once

#include <source_location>

namespace cofab::detail {

/// How a report names a wait that involves no other rank.
struct wait_site {
  /// Null for an operation of another library.
  const char* name = nullptr;
  std::source_location where{};
};

}  // namespace cofab::detail
