// The mistakes that show in what two ranks say.

#include "core/inspect/analysis.hpp"
#include "core/inspect/wording.hpp"

#include <fmt/core.h>

#include <map>
#include <tuple>
#include <utility>

namespace cofab::detail {
namespace {

using sort = finding::sort;
using wording::place;

/// Words, and the lines that they mention.
struct clause {
  std::string text;
  std::vector<source_line> lines{};

  void add_line(const source_line& where) {
    if (where.line != 0 && !has(lines, where)) {
      lines.push_back(where);
    }
  }

  void append(const clause& more) {
    text += more.text;
    for (const source_line& each : more.lines) {
      add_line(each);
    }
  }
};

/// What a rank is doing, in place of what others wait for. It follows "it".
clause occupation_of(const rank_state& state) {
  // A wait for another rank says more than one for a timer or a task.
  const auto telling = std::ranges::min_element(state.operations, {}, [](const auto& op) {
    return std::pair(op.cause >= awaited::timer, -op.age);
  });
  if (state.leaving) {
    return {"is leaving the job"};
  }
  if (state.doing > activity::expecting || telling == state.operations.end()) {
    return {fmt::format("is {}", wording::doing(state.doing))};
  }
  clause said{
      fmt::format("is in {} at {}", wording::printable(telling->name), place(telling->where))};
  said.add_line(telling->where);
  return said;
}

bool takes_tag(const pending_operation& receive, const unclaimed_message& waiting) {
  return receive.any_tag ||
         std::ranges::find_first_of(receive.tags, waiting.tags) != receive.tags.end();
}

bool takes_source(const pending_operation& receive, const unclaimed_message& waiting) {
  return receive.any_source || receive.peer == waiting.source;
}

class detective {
 public:
  explicit detective(const job_view& job) : job_(job) {
    for (const rank_state& state : job.ranks) {
      for (const unclaimed_message& each : state.unclaimed) {
        if (!each.for_collective) {
          unclaimed_by_source_.emplace(each.source, std::pair(state.rank, &each));
        }
      }
    }
  }

  void examine(const rank_state& state, const pending_operation& op) {
    switch (op.cause) {
      case awaited::message:
        look_for_near_misses(state, op);
        break;
      case awaited::collective:
        return explain_collective(state, op);
      case awaited::post:
        return explain_epoch(state, op, sort::missing_post, "access", "posted");
      case awaited::completion:
        return explain_epoch(state, op, sort::missing_complete, "exposure", "completed");
      case awaited::lock:
        return explain_lock(state, op);
      default:
        break;
    }
    note_busy_peers(state, op);
  }

  std::vector<finding> conclude() {
    for (finding& each : findings_) {
      each.text = fmt::format("{} wait{} {}", wording::ranks(each.ranks, job_.size()),
                              each.ranks.size() == 1 ? "s" : "", each.text);
    }
    std::ranges::sort(findings_, {}, [](const finding& each) {
      return std::tie(each.kind, each.ranks, each.text);
    });
    return std::move(findings_);
  }

 private:
  /// `said` follows "waits". Ranks of which the same is said share a finding.
  void note(sort kind, const rank_state& state, clause said) {
    const auto [entry, is_new] = known_.try_emplace({kind, said.text}, findings_.size());
    if (is_new) {
      findings_.push_back({kind, {}, std::move(said.lines), std::move(said.text)});
    }
    if (std::vector<int>& ranks = findings_[entry->second].ranks;
        ranks.empty() || ranks.back() != state.rank) {
      ranks.push_back(state.rank);
    }
  }

  static clause waiting_in(const pending_operation& op) {
    return {
        fmt::format("in {}{} at {}", wording::printable(op.name),
                    op.communicator.empty() ? "" : wording::on(op.communicator), place(op.where)),
        {op.where}};
  }

  [[nodiscard]] std::string name(int rank) const { return wording::rank(rank, job_.size()); }

  /// Such as "; rank 2 has not posted, and is in recv at app.cpp:7".
  [[nodiscard]] clause accuse(const std::vector<int>& culprits, std::string_view omission) const {
    const rank_state* const first = job_.find(culprits.front());
    const bool one = culprits.size() == 1;
    clause said{fmt::format("; {} {} not {}", wording::ranks(culprits, job_.size()),
                            one ? "has" : "have", omission)};
    if (first != nullptr && first->doing != activity::absent) {
      said.text += one ? ", and " : fmt::format(", and {} ", name(first->rank));
      said.append(occupation_of(*first));
    }
    return said;
  }

  void look_for_near_misses(const rank_state& state, const pending_operation& op) {
    const auto note_miss = [&](const unclaimed_message& waiting, const std::string& difference) {
      // If the tag is not what differs, only the tags that were wanted are of interest.
      std::vector<std::uint64_t> tags = waiting.tags;
      if (!op.any_tag && takes_tag(op, waiting)) {
        std::erase_if(tags, [&](std::uint64_t each) { return !has(op.tags, each); });
      }
      note(sort::near_miss, state,
           {fmt::format("for {} from {}{} at {}; {} from {} {} unclaimed{}",
                        op.any_tag ? "any tag" : wording::tags(op.tags),
                        op.peer ? name(*op.peer) : "any rank", wording::on(op.communicator),
                        place(op.where), wording::tags(tags), name(waiting.source),
                        tags.size() == 1 ? "is" : "are", difference),
            {op.where}});
    };
    for (const unclaimed_message& waiting : state.unclaimed) {
      const bool same_place = waiting.communicator == op.communicator;
      if (!waiting.for_collective &&
          takes_tag(op, waiting) + takes_source(op, waiting) + same_place == 2) {
        note_miss(waiting, same_place                        ? ""
                           : waiting.communicator == "world" ? " on world"
                                                             : wording::on(waiting.communicator));
      }
    }
    // It may have been sent to the wrong rank.
    const auto [first, last] = unclaimed_by_source_.equal_range(op.peer.value_or(-1));
    const auto astray = std::find_if(first, last, [&](const auto& entry) {
      const auto [holder, waiting] = entry.second;
      return holder != state.rank && waiting->communicator == op.communicator && !op.any_tag &&
             takes_tag(op, *waiting);
    });
    if (astray != last) {
      note_miss(*astray->second.second, " at " + name(astray->second.first));
    }
  }

  void explain_collective(const rank_state& state, const pending_operation& op) {
    const auto may_be_late = [&](int rank) {
      const rank_state* const other = job_.find(rank);
      return other != nullptr && other->doing != activity::absent &&
             std::ranges::none_of(other->operations, [&](const pending_operation& theirs) {
               return theirs.collective == op.collective && theirs.communicator == op.communicator;
             });
    };
    if (!op.collective || op.waits_for.empty() || !may_be_late(op.waits_for.front())) {
      return note_busy_peers(state, op);
    }
    clause said = waiting_in(op);
    said.text += fmt::format(" (collective {})", *op.collective);
    const bool certain = job_.find(op.waits_for.front())->answered;
    said.append(accuse(op.waits_for, certain ? "started it" : "answered"));
    note(sort::missing_collective, state, std::move(said));
  }

  void explain_epoch(const rank_state& state, const pending_operation& op, sort kind,
                     std::string_view epoch_kind, std::string_view omission) {
    if (op.waits_for.empty()) {
      return;
    }
    clause said = waiting_in(op);
    for (const open_epoch& epoch : state.epochs) {
      if (epoch.kind == epoch_kind && epoch.window == op.communicator) {
        said.append(
            {fmt::format(", in the epoch opened at {}", place(epoch.where)), {epoch.where}});
      }
    }
    said.append(accuse(op.waits_for, omission));
    note(kind, state, std::move(said));
  }

  void explain_lock(const rank_state& state, const pending_operation& op) {
    const rank_state* const holder = op.waits_for.empty() ? nullptr : job_.find(op.waits_for[0]);
    if (holder == nullptr || !op.peer) {
      return;
    }
    const auto epoch = std::ranges::find_if(holder->epochs, [&](const open_epoch& each) {
      return each.kind.starts_with("lock") && each.window == op.communicator &&
             has(each.members, *op.peer) && !has(each.missing, *op.peer);
    });
    if (epoch == holder->epochs.end()) {
      return note_busy_peers(state, op);
    }
    clause said{fmt::format("for the lock of {}{} at {}; {} took it at {}, and ", name(*op.peer),
                            wording::on(op.communicator), place(op.where), name(holder->rank),
                            place(epoch->where)),
                {op.where}};
    said.add_line(epoch->where);
    said.append(occupation_of(*holder));
    note(sort::held_lock, state, std::move(said));
  }

  void note_busy_peers(const rank_state& state, const pending_operation& op) {
    for (const int rank : op.waits_for) {
      const rank_state* const other = job_.find(rank);
      if (other != nullptr && other->doing >= activity::computing &&
          other->doing != activity::absent) {
        clause said = waiting_in(op);
        said.text += fmt::format(" for {}, which is {}", name(rank), wording::doing(other->doing));
        note(sort::busy_peer, state, std::move(said));
      }
    }
  }

  const job_view& job_;
  std::multimap<int, std::pair<int, const unclaimed_message*>> unclaimed_by_source_;
  std::vector<finding> findings_;
  std::map<std::pair<sort, std::string>, std::size_t> known_;
};

}  // namespace

std::vector<finding> find_mistakes(const job_view& job) {
  detective search(job);
  for (const rank_state& state : job.ranks) {
    for (const pending_operation& op : state.operations) {
      if (job.counts(op)) {
        search.examine(state, op);
      }
    }
  }
  return search.conclude();
}

}  // namespace cofab::detail
