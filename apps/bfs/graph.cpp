#include "graph.hpp"

#include <algorithm>
#include <numeric>
#include <random>

namespace bfs {
namespace {

/// Narrows the adjacency matrix down to one entry, by taking one of its quarters `scale` times.
/// Their chances are 57, 19, 19 and 5 in a hundred.
edge random_edge(int scale, std::mt19937& random) {
  edge chosen{0, 0};
  for (int bit = 0; bit < scale; ++bit) {
    const auto roll = static_cast<std::uint32_t>(random()) % 100;
    const auto quarter = static_cast<vertex>((roll >= 57) + (roll >= 76) + (roll >= 95));
    chosen = {2 * chosen.from + quarter / 2, 2 * chosen.to + quarter % 2};
  }
  return chosen;
}

}  // namespace

graph generate(const settings& chosen) {
  std::mt19937 random(chosen.seed);
  graph made;
  made.vertices = vertex{1} << chosen.scale;

  // Without new names, the hubs would all have low numbers, and so the same owner.
  std::vector<vertex> name(made.vertices);
  std::iota(name.begin(), name.end(), vertex{0});
  std::ranges::shuffle(name, random);

  made.edges.resize(made.vertices * static_cast<std::size_t>(chosen.edge_factor));
  std::ranges::generate(made.edges, [&] {
    const auto [from, to] = random_edge(chosen.scale, random);
    return edge{name[from], name[to]};
  });

  made.roots.resize(static_cast<std::size_t>(chosen.searches));
  std::ranges::generate(made.roots, [&] { return made.edges[random() % made.edges.size()].from; });
  return made;
}

}  // namespace bfs
