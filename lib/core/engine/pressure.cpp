// Receivers that are not ready: waiting for room, counting the stalls, and giving up on a deadline.

#include "core/engine/engine.hpp"

#include <algorithm>

namespace cofab::detail {
namespace {

/// Whether nothing waits ahead of a new send, and there is credit for the largest eager one.
bool has_credit(peer& to) noexcept {
  to.out.end_run();
  return to.backlog.empty() && to.out.credit >= credit_for(to.out.link()->limits.eager);
}

bool is_ready(peer& to) noexcept {
  fabric::link* const link = to.out.link();
  if (link == nullptr || to.gone || link->backing_off() || !has_credit(to)) {
    return false;
  }
  // The frame that is being gathered goes first.
  const std::size_t frames = parts_of(link->limits.eager, *link) + 1;
  return link->has_room(link->limits.eager + to.out.gathered() + frames * sizeof(eager_opening),
                        frames);
}

/// The library's own messages never give up, since their peers could not tell. Nor does a buffered
/// one that has been accepted.
bool can_expire(const send_state& op) noexcept {
  return op.what <= message_op::kind::bsend &&
         (op.key.context & (internal_context | extension_context)) == 0;
}

}  // namespace

bool engine::begin_ready(send_state& op) noexcept {
  peer& to = contact(op.key.peer);
  if (to.gone) {
    blame(op, to);
  } else if (!is_ready(to)) {
    op.state = phase::queued;
    to.awaiting_room.push_back(op);
    note_stall(to);
    serve_soon(to);
    return false;
  }
  op.finish();
  return true;
}

void engine::note_stall(peer& to) const noexcept {
  if (!to.stalled_since && to.out.link() != nullptr) {
    to.stalled_since = now();
    ++to.pressure.rnr_events;
    trace_stall(to, trace_event::shape::begin);
  }
}

void engine::end_stall(peer& to) const noexcept {
  if (to.stalled_since) {
    to.pressure.stalled += now() - *to.stalled_since;
    to.stalled_since.reset();
    trace_stall(to, trace_event::shape::end);
  }
}

/// Returns whether any wait for room has ended.
bool engine::relieve(peer& to) noexcept {
  const bool awaited = !to.awaiting_room.empty();
  if (!(awaited ? is_ready(to) : has_credit(to))) {
    return false;
  }
  end_stall(to);
  while (!to.awaiting_room.empty()) {
    complete(to.awaiting_room.pop_front());
  }
  return awaited;
}

back_pressure engine::pressure_from(peer_id id, worker& here) noexcept {
  const visit inside(*this, here);
  if (!peers_[id]) {
    return {};
  }
  peer& to = *peers_[id];
  back_pressure seen = to.pressure_with_link();
  seen.ready = is_ready(to);
  if (to.stalled_since) {
    seen.stalled += now() - *to.stalled_since;
  }
  return seen;
}

void engine::start_deadline(send_state& op) noexcept {
  if (can_expire(op)) {
    const duration expiry = now() + *deadline_;
    op.expiry = expiry.count();
    next_expiry_ = std::min(next_expiry_, expiry);
  }
}

bool engine::expire_sends() noexcept {
  const duration time = now();
  if (time < next_expiry_) {
    return false;
  }
  // It may be we who were slow, with the receiver's answer here already.
  catch_up();
  duration next = duration::max();
  for (send_state* const op : uncommitted_sends()) {
    if (!can_expire(*op)) {
      continue;
    }
    if (duration(op->expiry) > time) {
      next = std::min(next, duration(op->expiry));
    } else if (take_back(*op)) {
      op->set_error(errc::receiver_not_ready, "did not take it within the RNR deadline");
      peer& to = *peers_[op->key.peer];
      // One that waited for its receive, or for the handshake, has not been counted yet.
      to.pressure.rnr_events += to.stalled_since ? 0 : 1;
      complete(*op);
    }
  }
  // Each look goes through all waiting sends, so looks are spaced out.
  next_expiry_ = std::max(next, time + *deadline_ / 16);
  return true;
}

}  // namespace cofab::detail
