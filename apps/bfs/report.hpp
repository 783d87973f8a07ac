#pragma once

#include "graph.hpp"

#include <chrono>
#include <cstddef>
#include <span>

namespace bfs {

using clock = std::chrono::steady_clock;
using seconds = std::chrono::duration<double>;

/// Validates the searches, and tells the user about them. Only rank 0 does anything.
class report {
 public:
  report(const graph& whole, int rank, int ranks);

  /// Prints a line for one search. Throws if its tree is wrong.
  void add(vertex root, std::span<const vertex> parents, seconds elapsed);

  void conclude() const;

 private:
  const graph& whole_;
  bool speaks_;
  std::size_t traversed_ = 0;
  seconds elapsed_{};
};

}  // namespace bfs
