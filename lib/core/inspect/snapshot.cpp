#include "core/inspect/snapshot.hpp"

#include "core/inspect/census.hpp"

#include <algorithm>

namespace cofab::detail {
namespace {

awaited cause_of(const local_wait& wait) noexcept {
  if (wait.site.name == nullptr) {
    return awaited::library;
  }
  if (wait.timer) {
    return awaited::timer;
  }
  return std::string_view(wait.site.name) == spawned_task_wait ? awaited::child : awaited::task;
}

void add_local_waits(runtime_parts& parts, census& taken) {
  for (const local_wait& each : parts.scheduler.local_waits(parts.messaging.now())) {
    const bool foreign = each.site.name == nullptr;
    taken.add({.name = foreign ? "wait for Asio or another library" : each.site.name,
               .where = each.site.where,
               .cause = cause_of(each),
               .age = each.age,
               .due = each.due});
  }
}

bool may_end_by_itself(const pending_operation& op) noexcept {
  return op.due || op.cause == awaited::transfer || op.cause == awaited::library;
}

}  // namespace

rank_state snapshot(runtime_parts& parts, worker& here) {
  return parts.messaging.while_inside(here, [&] { return snapshot_inside(parts); });
}

rank_state snapshot_inside(runtime_parts& parts) {
  rank_state state;
  state.rank = static_cast<int>(parts.network->rank());
  state.answered = true;
  state.doing = activity::waiting;
  census taken(state, parts.scheduler.clock());
  parts.messaging.describe(taken);
  // All that is left of the program by then is the library's own timer.
  if (!state.leaving) {
    add_local_waits(parts, taken);
  }
  state.quiet = parts.messaging.now() - parts.messaging.last_progress();
  state.counts = counters_inside(parts);

  const executor::overview workers = parts.scheduler.look_around(parts.messaging.occupant());
  if (workers.has_work && !state.leaving) {
    state.doing = activity::running;
  } else if (workers.serves_loop || std::ranges::any_of(state.operations, may_end_by_itself)) {
    state.doing = activity::expecting;
  }
  return state;
}

counters counters_inside(runtime_parts& parts) {
  const executor::overview workers = parts.scheduler.look_around(parts.messaging.occupant());
  counters all = parts.messaging.count();
  all.steals = workers.steals;
  all.sleeps = workers.sleeps;
  return all;
}

}  // namespace cofab::detail
