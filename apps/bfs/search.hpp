#pragma once

#include "graph.hpp"

#include <cstddef>
#include <span>
#include <vector>

namespace bfs {

/// What a rank sends to each other one, behind its last edge of a level.
inline constexpr edge end_of_level{no_vertex, no_vertex};

/// One rank's part of a search: a block of vertices, their edges, and their parents in the tree.
///
/// A level consists of bringing each edge of every rank's `frontier` to the `owner` of its far end,
/// which calls `visit`. Then all ranks call `next_level`.
class search {
 public:
  search(const graph& whole, int rank, int ranks);

  [[nodiscard]] int owner(vertex any) const { return static_cast<int>(any / block_); }
  [[nodiscard]] bool owns(vertex any) const { return any - first_ < block_; }

  [[nodiscard]] std::span<const vertex> neighbours(vertex own) const {
    return {neighbours_.data() + starts_[own - first_],
            neighbours_.data() + starts_[own - first_ + 1]};
  }

  /// Forgets the last search, and makes `root` the frontier.
  void start(vertex root);

  /// Our vertices that the previous level reached.
  [[nodiscard]] std::span<const vertex> frontier() const { return frontier_; }

  /// Takes an edge into the tree, if it is the first to reach its far end, which is ours.
  void visit(edge arrived) {
    vertex& parent = parents_[arrived.to - first_];
    if (parent == no_vertex) {
      parent = arrived.from;
      reached_.push_back(arrived.to);
    }
  }

  /// Makes the vertices just reached the frontier, and returns how many they are.
  std::size_t next_level();

  /// As long on every rank, so the last blocks may end with vertices that do not exist.
  [[nodiscard]] std::span<const vertex> parents() const { return parents_; }

 private:
  vertex block_;
  vertex first_;
  std::vector<std::size_t> starts_;  // Of each vertex's run in `neighbours_`, and then its end.
  std::vector<vertex> neighbours_;
  std::vector<vertex> parents_;
  std::vector<vertex> frontier_;
  std::vector<vertex> reached_;
};

}  // namespace bfs
