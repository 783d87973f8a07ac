#include "validation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

namespace bfs {
namespace {

constexpr int unreached = -1;

[[noreturn]] void reject(const std::string& reason) {
  throw std::runtime_error("the tree is wrong: " + reason);
}

int depth_of(vertex start, vertex root, std::span<const vertex> parents) {
  if (parents[start] == no_vertex) {
    return unreached;
  }
  std::size_t depth = 0;
  for (vertex at = start; at != root; at = parents[at]) {
    if (at >= parents.size() || ++depth == parents.size()) {
      reject(fmt::format("the parents of {} do not lead to the root", start));
    }
  }
  return static_cast<int>(depth);
}

}  // namespace

tree_size validate(const graph& whole, vertex root, std::span<const vertex> parents) {
  parents = parents.first(whole.vertices);
  if (parents[root] != root) {
    reject(fmt::format("the root, {}, is not its own parent", root));
  }
  std::vector<int> depth(whole.vertices);
  for (vertex each = 0; each < whole.vertices; ++each) {
    depth[each] = depth_of(each, root, parents);
  }

  tree_size size{.levels = std::ranges::max(depth) + 1};
  std::vector<bool> joined_to_parent(whole.vertices);
  joined_to_parent[root] = true;
  for (const auto [one, other] : whole.edges) {
    if ((depth[one] == unreached) != (depth[other] == unreached)) {
      reject(fmt::format("it has only one end of the edge from {} to {}", one, other));
    }
    if (std::abs(depth[one] - depth[other]) > 1) {
      reject(fmt::format("the edge from {} to {} is a shortcut", one, other));
    }
    if (parents[one] == other) {
      joined_to_parent[one] = true;
    }
    if (parents[other] == one) {
      joined_to_parent[other] = true;
    }
    size.edges += depth[one] != unreached ? 1U : 0U;
  }

  for (vertex each = 0; each < whole.vertices; ++each) {
    if (depth[each] != unreached && !joined_to_parent[each]) {
      reject(fmt::format("no edge joins {} to its parent, {}", each, parents[each]));
    }
    size.vertices += depth[each] != unreached ? 1U : 0U;
  }
  return size;
}

}  // namespace bfs
