#include "core/inspect/analysis.hpp"
#include "core/inspect/wording.hpp"

#include <fmt/core.h>

namespace cofab::detail {
namespace {

struct edge {
  std::size_t from;
  std::size_t to;
  const pending_operation* op;
};

using graph = std::vector<std::vector<edge>>;

/// Searches breadth first from `start`, through the ranks that are `open`. Gives for each rank the
/// edge by which it was reached, or null. `start` itself is reached only by a cycle.
std::vector<const edge*> search(const graph& edges, std::size_t start,
                                const std::vector<bool>& open) {
  std::vector<const edge*> reached(edges.size());
  std::vector<std::size_t> frontier{start};
  for (std::size_t next = 0; next < frontier.size(); ++next) {
    for (const edge& each : edges[frontier[next]]) {
      if (open[each.to] && reached[each.to] == nullptr) {
        reached[each.to] = &each;
        frontier.push_back(each.to);
      }
    }
  }
  return reached;
}

finding describe_cycle(const std::vector<const edge*>& steps, int job_size) {
  constexpr std::size_t most_steps = 6;
  finding found{finding::sort::cycle, {}, {}, "wait-for cycle: "};
  for (const edge* step : steps) {
    const int from = static_cast<int>(step->from);
    found.ranks.push_back(from);
    if (found.ranks.size() > most_steps) {
      continue;
    }
    found.text += fmt::format(
        "{}rank {} waits for {} in {} at {}", step == steps.front() ? "" : "; ", from,
        step->to == step->from ? "itself" : wording::rank(static_cast<int>(step->to), job_size),
        wording::printable(step->op->name), wording::place(step->op->where));
    if (!has(found.lines, step->op->where)) {
      found.lines.push_back(step->op->where);
    }
  }
  if (steps.size() > most_steps) {
    found.text += fmt::format("; and so on, through {} ranks", steps.size());
  }
  return found;
}

}  // namespace

std::vector<finding> find_cycles(const job_view& job) {
  graph forwards(job.ranks.size());
  graph backwards(job.ranks.size());
  for (std::size_t from = 0; from < job.ranks.size(); ++from) {
    for (const pending_operation& op : job.ranks[from].operations) {
      for (const int other : op.waits_for) {
        if (job.counts(op) && op.cause != awaited::transfer && job.find(other) != nullptr) {
          const auto to = static_cast<std::size_t>(other);
          forwards[from].push_back({from, to, &op});
          backwards[to].push_back({to, from, &op});
        }
      }
    }
  }

  std::vector<finding> cycles;
  std::vector<bool> open(job.ranks.size(), true);
  for (std::size_t start = 0; start < open.size(); ++start) {
    if (!open[start]) {
      continue;
    }
    const std::vector<const edge*> reached = search(forwards, start, open);
    if (reached[start] != nullptr) {
      std::vector<const edge*> steps{reached[start]};
      while (steps.back()->from != start) {
        steps.push_back(reached[steps.back()->from]);
      }
      std::ranges::reverse(steps);
      cycles.push_back(describe_cycle(steps, job.size()));

      // Any other cycle among the ranks that reach each other would tell the same story.
      const std::vector<const edge*> reaching = search(backwards, start, open);
      for (std::size_t rank = 0; rank < open.size(); ++rank) {
        open[rank] = open[rank] && (reached[rank] == nullptr || reaching[rank] == nullptr);
      }
    }
    open[start] = false;
  }
  return cycles;
}

}  // namespace cofab::detail
