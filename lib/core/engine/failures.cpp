// What a lost peer means for the operations that wait.

#include "core/engine/extension.hpp"

#include <algorithm>

namespace cofab::detail {

void engine::drop(peer& offender) noexcept {
  offender.dropped = true;
  network_.drop(offender.id, {errc::peer_failed, "sent a record that breaks the protocol"});
}

void engine::blame(message_op& op, const peer& lost) noexcept {
  const bool wildcard = op.mode == addressing::any_source;
  op.set_error(lost.gone->code, lost.gone->reason.c_str());
  op.culprit = wildcard ? static_cast<recv_state&>(op).senders->rank_of(lost.id) : op.rank;
}

void engine::blame(message_op& op, abandonment why) noexcept {
  op.set_error(why.code);
  op.culprit = why.culprit;
}

void engine::fail(message_op& op, const peer& lost) noexcept {
  blame(op, lost);
  complete(op);
}

void engine::mark_gone(peer& lost, fabric::failure why) noexcept {
  // Operations that have failed point to the first reason.
  if (!lost.gone) {
    lost.gone = std::move(why);
  }
  lost.direct_limit = 0;
  lost.out.end_run();
  end_stall(lost);
}

void engine::on_down(peer_id id, fabric::failure why) noexcept {
  peer& lost = peer_at(id);
  if (lost.out.link() != nullptr) {
    finish_departed(lost);
    lost.buffered.on_down(*lost.out.link());
  }
  mark_gone(lost, std::move(why));
  lost.pressure = lost.pressure_with_link();
  lost.out.close();

  // A receive that only owed its acknowledgement has its whole message.
  const auto settle = [&](message_op& op) {
    op.what >= message_op::kind::recv ? complete(op) : fail(op, lost);
  };
  while (!lost.departing.empty()) {
    settle(lost.departing.pop_front());
  }
  for (; !lost.controls.empty(); lost.controls.pop_front()) {
    if (message_op* const waiting = lost.controls.front().waiting) {
      settle(*waiting);
    }
  }
  while (!lost.backlog.empty()) {
    fail(lost.backlog.pop_front(), lost);
  }
  for (const outgoing_transfer& transfer : std::exchange(lost.outgoing, {})) {
    if (transfer.now != outgoing_transfer::step::unused) {
      fail(*transfer.op, lost);
    }
  }
  lost.unused_outgoing = {};
  fail_incoming(lost);
  if (const auto parts = std::exchange(lost.partial, {}); parts && parts->op != nullptr) {
    fail(*parts->op, lost);
  }
  lost.streams = lost.writes = {};
  fail_waits_for(lost);
  if (extension_) {
    extension_->on_down(lost);
  }
  if (lost.gone->code == errc::peer_failed) {
    on_death(lost);
  }
}

void engine::fail_waits_for(peer& lost) noexcept {
  while (!lost.awaiting_room.empty()) {
    fail(lost.awaiting_room.pop_front(), lost);
  }
  for (posted_receives* line : {&posted_, &probes_}) {
    for (recv_state* op :
         line->select([&](const recv_state& each) { return each.key.peer == lost.id; })) {
      line->remove(*op);
      fail(*op, lost);
    }
  }
  recheck_wildcards_ = has_follow_up_ = true;
}

void engine::fail_incoming(peer& lost) noexcept {
  using step = incoming_transfer::step;
  std::vector<incoming_transfer> transfers = std::exchange(lost.incoming, {});
  std::vector<const incoming_transfer*> untouched;
  for (incoming_transfer& transfer : transfers) {
    const bool written =
        transfer.now == step::copying || transfer.exposed || transfer.streamed != 0;
    transfer.exposed.reset();
    if (transfer.now == step::unmatched) {
      unexpected_.remove(*transfer.envelope);
    } else if (transfer.now == step::unused || transfer.op == nullptr) {
      continue;
    } else if (written) {
      fail(*transfer.op, lost);
    } else {
      untouched.push_back(&transfer);
    }
  }
  // Another rank may yet send what these wait for.
  std::ranges::sort(untouched, {}, [](const incoming_transfer* each) { return each->op->order; });
  for (const incoming_transfer* transfer : untouched) {
    match_again(*transfer->op, transfer->cancel_wanted);
  }
}

/// Starts the watches that `op` needs. Returns false, with its error set, if it would wait in vain.
bool engine::can_be_matched(recv_state& op) noexcept {
  if (const abandonment* why = abandoned(op.key)) {
    blame(op, *why);
    return false;
  }
  if (op.mode == addressing::any_source) {
    if (watch_senders(*op.senders) != nullptr) {
      recheck_wildcards_ = has_follow_up_ = true;
    }
    return true;
  }
  const peer& from = contact(op.key.peer);
  if (from.gone) {
    blame(op, from);
  }
  return !from.gone;
}

/// A wildcard receive has hope while any other member lives, so it is enough to watch one at a
/// time. Returns null if one is being watched, or else the best to blame.
const peer* engine::watch_senders(comm_state& comm) noexcept {
  const auto peer_after = [&](int distance) -> const peer& {
    const int rank = comm.rank + distance;
    return contact(
        comm.members[static_cast<std::size_t>(rank < comm.size ? rank : rank - comm.size)].peer);
  };
  for (; comm.ranks_gone < comm.size - 1; ++comm.ranks_gone) {
    if (!peer_after(comm.ranks_gone + 1).gone) {
      return nullptr;
    }
  }
  const peer* culprit = nullptr;
  for (int distance = 1; distance < comm.size; ++distance) {
    if (culprit == nullptr || culprit->gone->code == errc::peer_closed) {
      culprit = &peer_after(distance);
    }
  }
  return culprit;
}

void engine::fail_hopeless_wildcards() noexcept {
  recheck_wildcards_ = false;
  const auto is_hopeless = [this](const recv_state& op) {
    return op.senders && watch_senders(*op.senders) != nullptr;
  };
  for (posted_receives* line : {&posted_, &probes_}) {
    for (recv_state* op : line->select(is_hopeless)) {
      line->remove(*op);
      fail(*op, *watch_senders(*op->senders));
    }
  }
}

std::vector<send_state*> engine::uncommitted_sends() const {
  std::vector<send_state*> sends;
  for (const auto& to : peers_) {
    if (to) {
      std::ranges::copy(uncommitted_sends(*to), std::back_inserter(sends));
    }
  }
  return sends;
}

std::vector<send_state*> engine::uncommitted_sends(const peer& to) {
  std::vector<send_state*> sends;
  for (const outgoing_transfer& transfer : to.outgoing) {
    if (transfer.now == outgoing_transfer::step::announced) {
      sends.push_back(transfer.op);
    }
  }
  for (send_state& op : to.backlog) {
    sends.push_back(&op);
  }
  return sends;
}

void engine::discard(stored_message_ptr message) {
  peer& from = *peers_[message->key.peer];
  if (message->transfer == stored_message::has_payload) {
    free_credit(from, message->size);
  } else {
    accept(from, message->transfer, nullptr);
  }
}

}  // namespace cofab::detail
