#pragma once

#include "settings.hpp"

#include <cstdint>
#include <limits>
#include <vector>

namespace bfs {

using vertex = std::uint32_t;

inline constexpr vertex no_vertex = std::numeric_limits<vertex>::max();

struct edge {
  vertex from = no_vertex;
  vertex to = no_vertex;

  friend bool operator==(edge, edge) = default;
};

/// Undirected. It may have loops and repeated edges.
struct graph {
  vertex vertices = 0;
  std::vector<edge> edges;
  std::vector<vertex> roots;  ///< Where the searches start.
};

/// A Kronecker graph with the parameters of Graph500: a few hubs, and many vertices with few edges
/// or none. The same settings give the same graph on every rank.
graph generate(const settings& chosen);

}  // namespace bfs
