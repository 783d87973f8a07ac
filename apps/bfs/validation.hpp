#pragma once

#include "graph.hpp"

#include <cstddef>
#include <span>

namespace bfs {

struct tree_size {
  std::size_t vertices = 0;
  std::size_t edges = 0;  ///< Of the graph, between those vertices: what Graph500 calls traversed.
  int levels = 0;
};

/// Measures the tree that `parents` describes. Throws `std::runtime_error`, saying why, unless it
/// is made of the graph's edges and gives a shortest path to everything that `root` can reach.
tree_size validate(const graph& whole, vertex root, std::span<const vertex> parents);

}  // namespace bfs
