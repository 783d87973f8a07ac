#include "report.hpp"

#include "validation.hpp"

#include <fmt/core.h>

#include <cstdio>

namespace bfs {
namespace {

double millions_per_second(std::size_t edges, seconds elapsed) {
  return static_cast<double>(edges) / elapsed.count() / 1e6;
}

}  // namespace

report::report(const graph& whole, int rank, int ranks) : whole_(whole), speaks_(rank == 0) {
  if (speaks_) {
    fmt::print("A graph of {} vertices and {} edges on {} rank{}\n\n", whole.vertices,
               whole.edges.size(), ranks, ranks == 1 ? "" : "s");
    fmt::print("    root  levels  vertices      edges         time   M edges/s\n");
  }
}

void report::add(vertex root, std::span<const vertex> parents, seconds elapsed) {
  if (!speaks_) {
    return;
  }
  const tree_size tree = validate(whole_, root, parents);
  traversed_ += tree.edges;
  elapsed_ += elapsed;
  fmt::print("{:>8}  {:>6}  {:>8}  {:>9}  {:>8.2f} ms  {:>10.3f}\n", root, tree.levels,
             tree.vertices, tree.edges, 1e3 * elapsed.count(),
             millions_per_second(tree.edges, elapsed));
  std::fflush(stdout);
}

void report::conclude() const {
  if (speaks_) {
    fmt::print("\nEvery tree is valid. {:.3f} million traversed edges per second\n",
               millions_per_second(traversed_, elapsed_));
  }
}

}  // namespace bfs
