// What windows tell of themselves, for reports and the trace.

#include "core/inspect/census.hpp"
#include "rma/window_service.hpp"

#include <map>

namespace cofab::detail {
namespace {

constexpr std::array epoch_kinds{"exposure", "access", "fence", "lock", "lock_all"};
constexpr std::array epoch_titles{"exposure epoch", "access epoch", "fence epoch", "lock epoch",
                                  "lock_all epoch"};

int job_rank_of(const route& way) noexcept { return static_cast<int>(way.other().id); }

}  // namespace

const char* window_service::name_of(const message_op& op) const noexcept {
  return verb_of(static_cast<const window_op&>(op));
}

void window_service::describe(census& taken) {
  // In the order they were made, which is the same on each rank.
  std::map<std::uint32_t, window_state*> ordered;
  for (const auto& [context, window] : windows_) {
    ordered.emplace(context, window.get());
  }
  for (const auto& [context, window] : ordered) {
    window->describe(taken);
  }
}

std::set<const access_op*> route::accesses() const {
  std::set<const access_op*> all;
  for (const request& each : requests_) {
    all.insert(each.op);
  }
  for (const question& each : questions_) {
    all.insert(each.op);
  }
  for (const access_op& op : transferring_) {
    all.insert(&op);
  }
  all.erase(nullptr);
  return all;
}

void window_state::describe(census& taken) {
  if (!channel_ || revoked_) {
    return;
  }
  for (const auto& way : routes_) {
    if (!way) {
      continue;
    }
    for (const access_op* op : way->accesses()) {
      const bool lacks_post = op->progress.epoch != 0 && !way->has_posted();
      taken.add({.name = verb_of(*op),
                 .where = op->where,
                 .cause = lacks_post ? awaited::post : awaited::transfer,
                 .age = taken.age_of(op->since),
                 .comm = channel_.get(),
                 .peer = job_rank_of(*way),
                 .bytes = op->progress.total,
                 .waits_for = {job_rank_of(*way)}});
    }
  }
  for (const window_op& op : waiting_) {
    describe_wait(op, taken);
  }
  describe_lock(rank(), memory_->control(), taken);
  for (const epoch_state& epoch : epochs_) {
    if (!epoch.closes_window) {
      describe_epoch(epoch, taken);
    }
  }
}

std::vector<int> window_state::missing_from(const epoch_state& epoch) const {
  std::vector<int> missing;
  for (std::size_t index = 0; index < epoch.members.size(); ++index) {
    const route& way = *epoch.members[index];
    const bool has_come = epoch.what == kind::exposure ? way.has_completed()
                          : epoch.what == kind::access ? way.has_posted()
                                                       : index < epoch.granted;
    if (!has_come) {
      missing.push_back(job_rank_of(way));
    }
  }
  return missing;
}

void window_state::describe_wait(const window_op& op, census& taken) {
  census::sighting seen{verb_of(op), op.where, awaited::transfer, taken.age_of(op.since),
                        channel_.get()};
  if (op.action == verb::complete || op.action == verb::wait) {
    seen.waits_for = missing_from(*service_.epochs().find(op.epoch));
    if (!seen.waits_for.empty()) {
      seen.cause = op.action == verb::complete ? awaited::post : awaited::completion;
    }
  } else if (op.action >= verb::flush) {
    for (const route* way : unsettled_routes_) {
      if (way->holds_up(op.order) && (op.mode != addressing::rank || op.rank == way->rank())) {
        seen.waits_for.push_back(job_rank_of(*way));
        // It queues behind operations that may be waiting for a post.
        seen.cause = way->has_posted() ? seen.cause : awaited::post;
      }
    }
  }
  taken.add(seen);
}

void window_state::describe_epoch(const epoch_state& epoch, census& taken) const {
  open_epoch seen{epoch_kinds[static_cast<std::size_t>(epoch.what)],
                  taken.name_of(channel_.get()),
                  line_at(epoch.where),
                  taken.age_of(epoch.since),
                  {},
                  missing_from(epoch)};
  for (const route* way : epoch.members) {
    seen.members.push_back(job_rank_of(*way));
  }
  taken.state().epochs.push_back(std::move(seen));

  if (epoch.what >= kind::lock && epoch.pending != nullptr) {
    const route& next = *epoch.members[epoch.granted];
    taken.add({.name = verb_of(*epoch.pending),
               .where = epoch.pending->where,
               .cause = awaited::lock,
               .age = taken.age_of(epoch.pending->since),
               .comm = channel_.get(),
               .peer = job_rank_of(next),
               .waits_for = {job_rank_of(next)}});
    if (next.mapped()) {
      describe_lock(next.rank(), next.control(), taken);
    }
  }
}

void window_state::describe_lock(int target, const control_block& block, census& taken) const {
  lock_queue queue{taken.name_of(channel_.get()), static_cast<int>(member_at(target).peer), {}};
  for (const lock_agent::claim& each : lock_agent::claims_on(block)) {
    queue.claims.push_back(
        {static_cast<int>(member_at(each.rank).peer), each.exclusive, each.held});
  }
  std::vector<lock_queue>& known = taken.state().locks;
  const auto is_same = [&](const lock_queue& each) {
    return each.window == queue.window && each.target == queue.target;
  };
  if (!queue.claims.empty() && std::ranges::none_of(known, is_same)) {
    known.push_back(std::move(queue));
  }
}

void window_state::record(const epoch_state& epoch, trace_event::shape what) const noexcept {
  const worker& here = service_.here();
  here.tracing()->record(here, {what, "epoch", epoch_titles[static_cast<std::size_t>(epoch.what)],
                                trace_id(&epoch), epoch.where});
}

}  // namespace cofab::detail
