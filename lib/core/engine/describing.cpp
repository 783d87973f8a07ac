// What the engine tells of itself, for reports.

#include "core/engine/extension.hpp"
#include "core/inspect/census.hpp"

#include <algorithm>

namespace cofab::detail {

void engine::install(std::unique_ptr<watcher> added, tracer* timeline) noexcept {
  watcher_ = std::move(added);
  tracer_ = timeline;
  if (timeline != nullptr) {
    here_->owner().trace_to(*timeline);
  }
}

void engine::read_clock() noexcept {
  executor& workers = here_->owner();
  workers.clock().read(now(), workers.total_turns(), totals_.frames_received);
}

duration engine::last_progress() const noexcept {
  const progress_clock& clock = here_->owner().clock();
  // A rank that is leaving runs a task that only looks whether it may.
  return wants_to_leave_ ? clock.last_arrival() : std::max(clock.last_turn(), clock.last_arrival());
}

void engine::add_counts(const peer& other, counters& sum) noexcept {
  const traffic sent = other.out.sent();
  sum.messages_sent += sent.records + sent.other_messages;
  sum.bytes_sent += sent.bytes;
  sum.frames_sent += sent.frames;
  sum.messages_received += other.records_received;
  // The peer counts bytes as it returns their credit, which spares each message a store.
  sum.bytes_received +=
      other.bytes_received + other.credit_spent - other.records_received * credit_cost(0);
  sum.stalls += other.pressure_with_link().rnr_events;
  sum.stalled += other.pressure.stalled;
}

counters engine::count() const noexcept {
  counters sum = totals_;
  for (const auto& other : peers_) {
    if (other) {
      add_counts(*other, sum);
      sum.stalled += other->stalled_since ? now() - *other->stalled_since : duration();
    }
  }
  return sum;
}

void engine::describe(census& taken) {
  read_clock();
  taken.state().leaving = wants_to_leave_;
  for (const auto& known : communicators_) {
    if (std::shared_ptr<comm_state> comm = known.lock()) {
      taken.add_communicator(std::move(comm));
    }
  }
  for (posted_receives* line : {&posted_, &probes_}) {
    for (const recv_state* op : line->all()) {
      taken.add(*op, awaited::message, op->key.peer, taken.age_of(op->since));
    }
  }
  for (const auto& other : peers_) {
    if (other) {
      describe_peer(*other, taken);
    }
  }
  for (const flush_op& op : flushes_) {
    const auto other =
        static_cast<int>(op.group->members[static_cast<std::size_t>(op.awaited)].peer);
    taken.add({.name = "flush",
               .where = op.where,
               .cause = op.mark ? awaited::room : awaited::receive,
               .age = taken.age_of(op.since),
               .comm = op.group.get(),
               .peer = other,
               .waits_for = {other}});
  }
  update_current_run();
  for (const stored_message* each : unexpected_.all()) {
    const bool is_envelope = each->transfer != stored_message::has_payload;
    taken.add_unclaimed(each->key, each->count(),
                        is_envelope ? peers_[each->key.peer]->incoming[each->transfer].size
                                    : each->size - each->taken);
  }
  if (extension_) {
    extension_->describe(taken);
  }
  // A send or a collective may give up, and a process outside the job may call.
  if (next_expiry_ != duration::max() || !last_chances_.empty() || services_) {
    taken.state().doing = activity::expecting;
  }
}

void engine::describe_peer(peer& other, census& taken) const {
  const auto add = [&](const message_op& op, awaited cause) {
    // One that is departing may have no stamp, but is no younger than the last turn.
    const duration age = op.state == phase::departing ? now() - here_->owner().clock().last_turn()
                                                      : taken.age_of(op.since);
    if (op.what != message_op::kind::extended) {
      return taken.add(op, cause, other.id, age);
    }
    taken.add({.name = extension_->name_of(op),
               .where = op.where,
               .cause = awaited::transfer,
               .age = age,
               .peer = static_cast<int>(other.id),
               .waits_for = {static_cast<int>(other.id)}});
  };
  const auto add_all = [&](const auto& line, awaited cause) {
    for (const auto& op : line) {
      add(op, cause);
    }
  };

  for (const outgoing_transfer& each : other.outgoing) {
    if (each.now != outgoing_transfer::step::unused) {
      add(*each.op,
          each.now == outgoing_transfer::step::announced ? awaited::receive : awaited::transfer);
    }
  }
  const awaited obstacle = other.out.link() != nullptr ? awaited::room : awaited::connection;
  add_all(other.backlog, obstacle);
  add_all(other.awaiting_room, obstacle);
  add_all(other.departing, awaited::room);
  // A queue shows only its front, so this goes through a copy.
  for (fifo<pending_control> rest = other.controls; !rest.empty(); rest.pop_front()) {
    if (rest.front().waiting != nullptr) {
      add(*rest.front().waiting, obstacle);
    }
  }
  for (const incoming_transfer& each : other.incoming) {
    if (each.now >= incoming_transfer::step::cleared && each.op != nullptr) {
      add(*each.op, awaited::transfer);
    }
  }
  if (other.partial && other.partial->op != nullptr) {
    add(*other.partial->op, awaited::transfer);
  }
}

}  // namespace cofab::detail
