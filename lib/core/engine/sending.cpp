#include "core/engine/collective_send.hpp"
#include "core/engine/engine.hpp"

#include <algorithm>

namespace cofab::detail {
namespace {

record_header eager_header(const send_state& op, record_kind kind = record_kind::eager) noexcept {
  return record_header::make(kind, op.size, op.key.context, op.key.tag);
}

bytes payload_of(const send_state& op) noexcept { return {op.data, op.size}; }

std::size_t largest_single_record(const fabric::link& link) noexcept {
  return std::min(link.limits.eager, link.limits.frame - sizeof(record_header));
}

/// A window's notification must queue even when messages have used up the credit, since its target
/// may wait for the end of the epoch first.
bool may_use_reserve(const peer& to, const send_state& op) noexcept {
  return (op.key.context & extension_context) != 0 &&
         to.reserve_used + credit_cost(op.size) <= to.window / 8;
}

}  // namespace

[[gnu::always_inline]] inline bool engine::begin(send_state& op, worker& here) noexcept {
  peer* const to = peers_[op.key.peer].get();
  if (to != nullptr && op.size < to->direct_limit && op.what == message_op::kind::send &&
      credit_for(op.size) <= to->out.credit) [[likely]] {
    if (to->out.gather(eager_header(op), payload_of(op))) {
      to->out.pay_for(op.size);
      await_departure(*to, op);
      here.want_flush();
      return false;
    }
    if (!op.parent->batching && !here.has_company() && !to->out.gathering()) {
      fabric::link& link = *to->out.link();
      const record_header header = eager_header(op);
      if (to->out.transmit(fabric::bytes_of(header), payload_of(op))) [[likely]] {
        to->out.pay_for(op.size);
        if (link.have_left(link.frames_sent())) {
          op.finish();
          return true;
        }
        await_departure(*to, op);
        serve_soon(*to);
        return false;
      }
    }
  }
  here_ = &here;
  return begin_in_line(op);
}

[[gnu::always_inline]] inline bool engine::begin_in_batch(send_state& op, worker& here,
                                                          std::uint32_t) noexcept {
  return begin(op, here);
}

bool engine::begin_send(send_state& op) noexcept { return begin(op, *here_); }

bool send_state::start(waiter& notified, worker& here) noexcept {
  if (!ready_to_start(notified, here)) [[unlikely]] {
    return true;
  }
  return engine::of(here).start(*this, here);
}

void send_state::cancel(worker& here) noexcept { engine::of(here).cancel(*this, here); }

bool engine::begin_in_line(send_state& op) noexcept {
  stamp(op, *here_);
  switch (op.what) {
    case message_op::kind::bsend:
      return begin_buffered(op);
    case message_op::kind::ready:
      return begin_ready(op);
    default:
      return queue_send(contact(op.key.peer), op);
  }
}

bool engine::queue_send(peer& to, send_state& op) noexcept {
  if (to.gone) {
    blame(op, to);
    op.finish();
    return true;
  }
  if ((op.key.context & internal_context) != 0) {
    const std::uint32_t context = static_cast<collective_send&>(op).own_context;
    if (const abandonment* why = abandoned_.find(context, op.key.tag)) {
      blame(op, *why);
      op.finish();
      return true;
    }
  }
  op.state = phase::queued;
  to.out.end_run();
  const bool first_in_line = !to.has_output();
  to.backlog.push_back(op);
  to.direct_limit = 0;
  if (first_in_line && to.out.link() != nullptr) {
    drain_queues(to);
  }
  if (deadline_ && op.state != phase::departing) [[unlikely]] {
    start_deadline(op);
  }
  serve_soon(to);
  here_->want_flush();
  return false;
}

void engine::cancel(send_state& op, worker& here) noexcept {
  const visit inside(*this, here);
  if (take_back(op)) {
    op.set_error(errc::cancelled);
    complete(op);
  }
}

/// Returns false if the send is committed or finished.
bool engine::take_back(send_state& op) noexcept {
  if (op.state == phase::queued) {
    unlink(op);
    return true;
  }
  return op.state == phase::announced && withdraw(*peers_[op.key.peer], op);
}

void engine::queue_control(peer& to, const control_record& record, message_op* waiting) {
  if (to.gone && to.out.link() == nullptr) {
    return;
  }
  to.controls.push_back({record, waiting});
  to.direct_limit = 0;
  serve_soon(to);
  here_->want_flush();
}

bool engine::serve(peer& to) noexcept {
  const std::uint32_t frames_before = to.out.link()->frames_sent();
  drain_queues(to);
  to.out.flush();
  if (!to.writes.empty()) [[unlikely]] {
    start_writes(to);
  }
  bool progressed = finish_departed(to) || to.out.link()->frames_sent() != frames_before;
  if (to.bsends_may_wait || to.stalled_since || !to.awaiting_room.empty()) [[unlikely]] {
    progressed |= to.bsends_may_wait && admit_waiting_bsends(to);
    progressed |= relieve(to);
  }
  return progressed;
}

void engine::drain_queues(peer& to) noexcept {
  for (; !to.controls.empty(); to.controls.pop_front()) {
    const pending_control& next = to.controls.front();
    if (!to.out.add(next.record)) {
      note_stall(to);
      return;
    }
    if (next.waiting != nullptr) {
      await_departure(to, *next.waiting);
    }
  }
  while (!to.backlog.empty()) {
    if (!emit(to, to.backlog.front())) {
      note_stall(to);
      return;
    }
  }
  // New messages need not wait for the data of old ones, which have been matched already.
  to.direct_limit = to.gone ? 0 : largest_single_record(*to.out.link()) + 1;
  while (!to.streams.empty() && stream(to, to.streams.front())) {
    to.streams.pop_front();
  }
}

bool engine::emit(peer& to, send_state& op) noexcept {
  const fabric::link& link = *to.out.link();
  if (op.what != message_op::kind::connect) {
    if (op.what == message_op::kind::ssend || op.size > link.limits.eager) {
      return announce(to, op);
    }
    const bool affordable = can_afford(to, op);
    if (!affordable && !may_use_reserve(to, op)) {
      note_stall(to);
      return announce(to, op);
    }
    if (!emit_eagerly(to, op)) {
      return false;
    }
    to.reserve_used += affordable ? 0 : credit_cost(op.size);
  }
  unlink(op);
  await_departure(to, op);
  return true;
}

bool engine::can_afford(const peer& to, const send_state& op) noexcept {
  // A copy has been paid for from the budget.
  return to.out.credit >= credit_for(op.size) || op.what == message_op::kind::buffered_copy ||
         (op.what == message_op::kind::bsend && budget_left(to) > 0);
}

/// Returns false for lack of room.
bool engine::emit_eagerly(peer& to, const send_state& op) noexcept {
  const duration began = tracer_ != nullptr ? now() : duration();
  const bool whole = op.size <= largest_single_record(*to.out.link());
  if (!(whole ? to.out.add(eager_header(op, record_kind_of(op)), payload_of(op))
              : emit_in_parts(to, op))) {
    return false;
  }
  to.out.pay_for(op.size);
  if (const std::size_t count = messages_in(op); count > 1) {
    to.out.count_others(count - 1, 0);
  }
  if (tracer_ != nullptr) [[unlikely]] {
    trace_departure(op, to, arrow_of(to.out.sent().records), began);
  }
  return true;
}

// All or nothing, so that a send is never half committed to a peer that is not polling.
bool engine::emit_in_parts(peer& to, const send_state& op) noexcept {
  fabric::link& link = *to.out.link();
  const std::size_t part = part_size(link);
  const std::size_t parts = parts_of(op.size, link);
  to.out.flush();
  if (!link.has_room(op.size + parts * sizeof(eager_opening), parts)) {
    return false;
  }
  const eager_opening first{
      record_header::make(record_kind::eager_begin, sizeof(std::uint64_t) + part, op.key.context,
                          op.key.tag),
      op.size};
  bool taken = to.out.transmit(fabric::bytes_of(first), payload_of(op).first(part));
  for (std::size_t offset = part; offset < op.size && taken; offset += part) {
    const bytes next = payload_of(op).subspan(offset, std::min(part, op.size - offset));
    taken = to.out.transmit(
        fabric::bytes_of(record_header::make(record_kind::eager_more, next.size())), next);
  }
  return taken;
}

bool engine::finish_departed(peer& to) noexcept {
  const fabric::link& link = *to.out.link();
  const auto finish_each = [&](auto finish) {
    bool any = false;
    while (!to.departing.empty() &&
           link.have_left(static_cast<std::uint32_t>(to.departing.front().order))) {
      finish(to.departing.pop_front());
      any = true;
    }
    return any;
  };
  if (tracer_ != nullptr) [[unlikely]] {
    return finish_each([this](message_op& op) { complete(op); });
  }
  return finish_each([this](message_op& op) { report_completion(op); });
}

}  // namespace cofab::detail

cofab::detail::batch_start cofab::send_op::start_all(std::span<send_op> ops,
                                                     detail::waiter& notified,
                                                     detail::worker& here) noexcept {
  return detail::engine::of(here).start_all(ops, notified, here);
}
