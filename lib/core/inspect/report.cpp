// Putting the ranks' accounts together. A rank knows only its partner in a collective, and not
// always who has the lock that it wants.

#include "core/inspect/analysis.hpp"

#include <cofab/error.hpp>

#include <fmt/core.h>

#include <map>
#include <numeric>
#include <utility>

namespace cofab {
namespace detail {
namespace {

const communicator_state* communicator_of(const rank_state& state, const std::string& name) {
  const auto found = std::ranges::find(state.communicators, name, &communicator_state::name);
  return found != state.communicators.end() ? &*found : nullptr;
}

/// The members that are known not to have started it, or else those that may not have.
std::vector<int> latecomers(const job_view& job, const rank_state& state,
                            const pending_operation& op) {
  const communicator_state* const comm = communicator_of(state, op.communicator);
  if (comm == nullptr) {
    return {};
  }
  std::vector<int> members = comm->members;
  if (members.empty()) {
    members.resize(job.ranks.size());
    std::iota(members.begin(), members.end(), 0);
  }
  std::ranges::sort(members);
  std::vector<int> known;
  std::vector<int> silent;
  for (const int member : members) {
    const rank_state* const other = job.find(member);
    if (other == nullptr || other->doing == activity::absent) {
      continue;
    }
    const communicator_state* const theirs = communicator_of(*other, op.communicator);
    if (!other->answered) {
      silent.push_back(member);
    } else if (theirs == nullptr || theirs->collectives_started < *op.collective) {
      known.push_back(member);
    }
  }
  return known.empty() ? silent : known;
}

const lock_queue* queue_for(const rank_state* witness, const pending_operation& op) {
  if (witness == nullptr) {
    return nullptr;
  }
  const auto found = std::ranges::find_if(witness->locks, [&](const lock_queue& each) {
    return each.window == op.communicator && each.target == op.peer;
  });
  return found != witness->locks.end() ? &*found : nullptr;
}

/// The holders of the lock. One of them may be the rank itself, through another epoch.
std::vector<int> holders(const job_view& job, const rank_state& state,
                         const pending_operation& op) {
  const lock_queue* queue = queue_for(&state, op);
  if (queue == nullptr) {
    queue = queue_for(job.find(op.peer.value_or(-1)), op);
  }
  std::vector<int> ranks;
  if (queue != nullptr) {
    for (const lock_claim& each : queue->claims) {
      if (each.held) {
        ranks.push_back(each.rank);
      }
    }
    // A rank that computes does not take up the lock when its turn comes.
    if (ranks.empty() && !queue->claims.empty() && queue->claims.front().rank != state.rank) {
      ranks.push_back(queue->claims.front().rank);
    }
  }
  std::ranges::sort(ranks);
  return ranks;
}

void complete_waits(std::vector<rank_state>& ranks) {
  const job_view job{ranks, {}};
  std::map<std::pair<std::string, std::uint64_t>, std::vector<int>> late;
  for (rank_state& state : ranks) {
    for (pending_operation& op : state.operations) {
      std::vector<int> culprits;
      if (op.cause == awaited::collective && op.collective) {
        const auto [entry, is_new] = late.try_emplace({op.communicator, *op.collective});
        if (is_new) {
          entry->second = latecomers(job, state, op);
        }
        culprits = entry->second;
      } else if (op.cause == awaited::lock) {
        culprits = holders(job, state, op);
      }
      if (!culprits.empty()) {
        op.waits_for = std::move(culprits);
      }
    }
  }
}

}  // namespace
}  // namespace detail

job_report make_report(std::vector<rank_state> ranks, int size,
                       std::chrono::nanoseconds least_age) {
  job_report report;
  for (int rank = 0; rank < size; ++rank) {
    report.ranks.emplace_back().rank = rank;
  }
  for (rank_state& each : ranks) {
    if (each.rank < 0 || each.rank >= size) {
      throw error(errc::invalid_argument,
                  fmt::format("make_report: a job of size {} has no rank {}", size, each.rank));
    }
    const auto index = static_cast<std::size_t>(each.rank);
    report.ranks[index] = std::move(each);
  }
  detail::complete_waits(report.ranks);

  const detail::job_view job{report.ranks, least_age};
  report.findings = detail::find_mistakes(job);
  std::ranges::move(detail::find_cycles(job), std::back_inserter(report.findings));
  return report;
}

}  // namespace cofab
