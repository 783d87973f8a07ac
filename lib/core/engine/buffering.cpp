// Buffered sends. One goes straight into a frame if it can, overdrawing its credit if need be, and
// otherwise a copy takes its place in line. Overdraft and copies share a budget for each peer. With
// that spent, it waits like a plain send, until it is matched or half the budget is free again.

#include "core/engine/engine.hpp"

#include <algorithm>

namespace cofab::detail {
namespace {

constexpr unsigned misses_after_new_record = 4;

/// The room in a copy that holds a run. It fits a frame on every link.
constexpr std::size_t copied_run_size = 960;

bool can_be_in_run(const send_state& op) noexcept {
  return op.size != 0 && op.size <= largest_in_run;
}

/// Whether a bsend that started before `ticket` was not accepted, and has yet to reach the link.
bool has_waiting_bsend(const peer& to, std::uint64_t ticket, std::uint32_t context) noexcept {
  const auto counts = [&](const send_state& op) {
    return op.what == message_op::kind::bsend && op.order < ticket && op.key.context == context;
  };
  const send_state* queued = to.backlog.first();
  while (queued != nullptr && !counts(*queued)) {
    queued = to.backlog.after(*queued);
  }
  const auto announced = [&](const outgoing_transfer& each) {
    return each.now != outgoing_transfer::step::unused && counts(*each.op);
  };
  return queued != nullptr ||
         (to.has_outgoing_transfer() && std::ranges::any_of(to.outgoing, announced));
}

}  // namespace

/// A send that the engine owns, of one message or a run. Its payload follows it in the same block.
struct engine::buffered_copy : send_state, waiter {
  buffered_copy(const send_state& original, std::size_t room) noexcept
      : send_state(original.home, original.rank, original.where),
        waiter{&on_finished},
        unit(original.size),
        reserved(room) {
    what = kind::buffered_copy;
    key = original.key;
    data = reinterpret_cast<std::byte*>(this + 1);
    size = original.size;
    parent = this;
    since = original.since;
    fabric::copy_bytes(data, {original.data, size});
  }

  static void on_finished(waiter& base, worker& here, const operation_base* failed) noexcept {
    auto& self = static_cast<buffered_copy&>(base);
    engine& host = engine::of(here);
    peer& to = *host.peers_[self.key.peer];
    if (failed != nullptr) {
      to.buffered.note_lost(self.key.context);
    }
    if (to.bsends_may_wait) {
      host.serve_soon(to);
    }
    destroy_copy(to, self);
  }

  [[nodiscard]] std::size_t footprint() const noexcept { return sizeof *this + reserved; }

  std::size_t unit;
  std::size_t reserved;
  buffer_ledger::copy entry{};
};

/// Null if there is no memory for it.
send_state* engine::make_copy(peer& to, const send_state& original, std::size_t room,
                              std::uint64_t ticket) noexcept try {
  auto* made = new (allocate_block(sizeof(buffered_copy) + room)) buffered_copy(original, room);
  made->entry = {{}, made, ticket};
  to.buffered.add(made->entry, made->footprint());
  return made;
} catch (const std::bad_alloc&) {
  return nullptr;
}

void engine::destroy_copy(peer& to, send_state& op) noexcept {
  auto& done = static_cast<buffered_copy&>(op);
  const std::size_t footprint = done.footprint();
  to.buffered.remove(done.entry, footprint);
  done.~buffered_copy();
  free_block(&done, footprint);
}

/// More than one if it is a run.
std::size_t engine::messages_in(const send_state& op) noexcept {
  const bool copy = op.what == message_op::kind::buffered_copy && op.size != 0;
  return copy ? op.size / static_cast<const buffered_copy&>(op).unit : 1;
}

record_kind engine::record_kind_of(const send_state& op) noexcept {
  const std::size_t count = messages_in(op);
  return count == 1 ? record_kind::eager : run_kind(op.size / count);
}

/// Puts a copy of the message in line. Returns false if there is no memory for it.
bool engine::queue_copy_of(peer& to, const send_state& op) noexcept {
  send_state* const last = to.backlog.last();
  auto* const run = last != nullptr && last->what == message_op::kind::buffered_copy
                        ? static_cast<buffered_copy*>(last)
                        : nullptr;
  const bool alike =
      run != nullptr && can_be_in_run(op) && run->key == op.key && run->unit == op.size;
  if (alike && run->size + op.size <= run->reserved) {
    fabric::copy_bytes(run->data + run->size, {op.data, op.size});
    run->size += op.size;
    return true;
  }
  send_state* const copy = make_copy(to, op, alike ? copied_run_size : op.size, ++last_ticket_);
  if (copy != nullptr) {
    queue_send(to, *copy);
  }
  return copy != nullptr;
}

std::ptrdiff_t engine::budget_left(const peer& to) noexcept {
  return static_cast<std::ptrdiff_t>(to.window - to.buffered.held()) +
         std::min<std::ptrdiff_t>(to.out.credit, 0);
}

bool engine::begin_buffered(send_state& op) noexcept {
  peer& to = contact(op.key.peer);
  here_->want_flush();
  if (quick_.append(request(op)) || (to.out.lengthen_run() && quick_.append(request(op)))) {
    op.finish();
    return true;
  }
  bool accepted = frame_buffered(to, op);
  if (!accepted && to.out.link() != nullptr && !to.stalled_since) {
    // A loop that never suspends has not yet seen the room and credit that came back.
    catch_up();
    accepted = frame_buffered(to, op);
  }
  accepted = accepted || (!to.gone && budget_left(to) > 0 && queue_copy_of(to, op));
  if (!accepted) {
    to.bsends_may_wait = to.bsends_have_waited = true;
    op.order = ++last_ticket_;
    return queue_send(to, op);
  }
  quick_.misses_allowed = std::max(quick_.misses_allowed, misses_after_new_record);
  op.finish();
  return true;
}

/// Returns false unless the message is now in frames that need nothing from its buffer.
bool engine::frame_buffered(peer& to, const send_state& op) noexcept {
  const fabric::link* const link = to.out.link();
  if (link == nullptr) {
    return false;
  }
  to.out.end_run();
  if (to.direct_limit == 0) {
    drain_queues(to);
    serve_soon(to);
  }
  if (to.direct_limit == 0 || op.size > link->limits.eager || op.size >= link->limits.borrowed ||
      !can_afford(to, op) || !emit_eagerly(to, op)) {
    return false;
  }
  if (can_be_in_run(op) && to.out.gathering()) {
    to.out.begin_run(op.key, op.size);
  }
  to.buffered.note_framed(op.key.context, to.out.mark(), *link);
  serve_soon(to);
  return true;
}

/// Completes waiting bsends, each by putting a copy in its place.
bool engine::admit_waiting_bsends(peer& to) noexcept {
  if (budget_left(to) < static_cast<std::ptrdiff_t>(to.window / 2)) {
    return false;
  }
  bool any = false;
  for (send_state* const op : uncommitted_sends(to)) {
    if (op->what != message_op::kind::bsend) {
      continue;
    }
    if (budget_left(to) <= 0) {
      return any;
    }
    send_state* const copy = make_copy(to, *op, op->size, op->order);
    if (copy == nullptr) {
      continue;
    }
    copy->state = op->state;
    if (op->state == phase::queued) {
      link_before(*op, *copy);
      unlink(*op);
    } else {
      copy->transfer = op->transfer;
      to.outgoing[op->transfer].op = copy;
    }
    complete(*op);
    any = true;
  }
  to.bsends_may_wait = false;
  return any;
}

bool engine::begin(flush_op& op, worker& here) noexcept {
  here_ = &here;
  stamp(op, here);
  serve_peers();
  op.order = ++last_ticket_;
  op.awaited = std::max(op.rank, 0);
  if (advance_flush(op)) {
    op.finish();
    return true;
  }
  op.state = phase::queued;
  flushes_.push_back(op);
  has_follow_up_ = true;
  return false;
}

void engine::cancel(flush_op& op, worker& here) noexcept {
  const visit inside(*this, here);
  if (op.state == phase::queued) {
    unlink(op);
    op.set_error(errc::cancelled);
    complete(op);
  }
}

/// Returns true when it has nothing more to wait for, with its error set if messages were lost.
bool engine::advance_flush(flush_op& op) noexcept {
  const int first = std::max(op.rank, 0);
  const int end = op.rank < 0 ? op.group->size : op.rank + 1;
  const auto member_at = [&](int rank) {
    return op.group->members[static_cast<std::size_t>(rank)];
  };
  for (; op.awaited != end; ++op.awaited, op.mark.reset()) {
    const auto [id, context] = member_at(op.awaited);
    peer* const to = peers_[id].get();
    if (to == nullptr) {
      continue;
    }
    const fabric::link* const link = to->out.link();
    if (!op.mark) {
      if (to->buffered.has_copy_before(op.order, context) ||
          (to->bsends_have_waited && has_waiting_bsend(*to, op.order, context))) {
        return false;
      }
      if (link != nullptr) {
        // One that waited went the way of a plain send, of which the ledger knows nothing.
        const bool may_owe = to->bsends_have_waited && !to->departing.empty();
        op.mark = may_owe ? to->out.mark() : to->buffered.mark_for(context, *link);
      }
    }
    if (link != nullptr && op.mark && !link->have_left(*op.mark)) {
      return false;
    }
  }
  for (int rank = first; rank != end; ++rank) {
    const auto [id, context] = member_at(rank);
    peer* const to = peers_[id].get();
    if (to != nullptr && to->gone && to->buffered.report_loss(context, op.order, last_ticket_)) {
      op.set_error(to->gone->code, to->gone->reason.c_str());
      op.culprit = rank;
      break;
    }
  }
  return true;
}

bool engine::advance_flushes() noexcept {
  bool any = false;
  for (flush_op& op : flushes_) {
    if (advance_flush(op)) {
      unlink(op);
      complete(op);
      any = true;
    }
  }
  return any;
}

bool fast_path::turn_is_long(const worker& here) noexcept {
  constexpr std::chrono::microseconds longest_turn{100};
  constexpr std::chrono::microseconds quick_interval{8};
  constexpr unsigned most_readings = 256;
  const duration now = engine::of(here).now();
  if (readings_++ == 0) {
    first_reading_ = now;
  }
  // A loop that has proved quick would spend a tenth of its time on the clock.
  const bool quick = readings_ > 1 && now - first_reading_ < (readings_ - 1) * quick_interval;
  steps = steps_per_clock_reading * (quick ? 4 : 1);
  if (now - first_reading_ < longest_turn && readings_ < most_readings) {
    return false;
  }
  readings_ = 0;
  return true;
}

}  // namespace cofab::detail

bool cofab::flush_op::start(detail::waiter& notified, detail::worker& here) noexcept {
  return !ready_to_start(notified, here) || detail::engine::of(here).start(*this, here);
}

void cofab::flush_op::cancel(detail::worker& here) noexcept {
  detail::engine::of(here).cancel(*this, here);
}
