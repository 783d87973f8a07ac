#include "search.hpp"

#include <algorithm>
#include <numeric>

namespace bfs {

search::search(const graph& whole, int rank, int ranks)
    : block_((whole.vertices - 1) / static_cast<vertex>(ranks) + 1),
      first_(block_ * static_cast<vertex>(rank)),
      starts_(block_ + 1),
      parents_(block_) {
  const auto for_each_own_edge = [&](auto take) {
    for (const auto [one, other] : whole.edges) {
      if (owns(one)) {
        take(one - first_, other);
      }
      if (owns(other)) {
        take(other - first_, one);
      }
    }
  };

  // A counting sort, which fills each run from its end.
  for_each_own_edge([&](vertex index, vertex) { ++starts_[index]; });
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  neighbours_.resize(starts_.back());
  for_each_own_edge([&](vertex index, vertex far) { neighbours_[--starts_[index]] = far; });

  // Neighbours with the same owner then come together, which the branch predictor rewards.
  for (vertex index = 0; index < block_; ++index) {
    std::sort(neighbours_.data() + starts_[index], neighbours_.data() + starts_[index + 1]);
  }
}

void search::start(vertex root) {
  std::ranges::fill(parents_, no_vertex);
  if (owns(root)) {
    visit({root, root});
  }
  next_level();
}

std::size_t search::next_level() {
  frontier_.swap(reached_);
  reached_.clear();
  return frontier_.size();
}

}  // namespace bfs
