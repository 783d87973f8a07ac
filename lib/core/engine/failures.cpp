// What a lost peer or an abandoned collective means for the operations that wait.

#include "core/engine/collective_send.hpp"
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
  fail_incoming(lost);
  if (const auto parts = std::exchange(lost.partial, {}); parts && parts->op != nullptr) {
    fail(*parts->op, lost);
  }
  lost.streams = {};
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
  for (recv_state* op : receives_and_probes()) {
    if (op->key.peer == lost.id) {
      line_of(*op).remove(*op);
      fail(*op, lost);
    }
  }
  recheck_wildcards_ = has_follow_up_ = true;
}

std::vector<recv_state*> engine::receives_and_probes() const {
  std::vector<recv_state*> all = posted_.all();
  std::ranges::copy(probes_.all(), std::back_inserter(all));
  return all;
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
    op.set_error(why->code);
    op.culprit = why->culprit;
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
  for (recv_state* op : receives_and_probes()) {
    if (const peer* culprit = op->senders ? watch_senders(*op->senders) : nullptr) {
      line_of(*op).remove(*op);
      fail(*op, *culprit);
    }
  }
}

abandonment engine::abandon(const comm_state& comm, std::uint64_t sequence, abandonment why,
                            worker& here) {
  const visit inside(*this, here);
  return abandon_inside(comm, sequence, why);
}

abandonment engine::abandon_inside(const comm_state& comm, std::uint64_t sequence,
                                   abandonment why) {
  const std::uint32_t context = comm.context | internal_context;
  const abandonment* const earlier = abandoned_collective(context, sequence);
  if (earlier != nullptr) {
    why = *earlier;
  }
  on_abandon(context, sequence, why);
  spread({comm.shared_from_this(), record_kind::abandon, sequence, why}, earlier == nullptr);
  if (why.code == errc::peer_failed) {
    doom(comm, why.culprit);
  }
  serve_peers();
  return why;
}

/// The first to know tells every member, since one that has not arrived would pass nothing on. It
/// may go before its new links are up, so the others tell those that are or get in touch with them.
void engine::spread(bad_news news, bool first_to_know) {
  for (const member& other : news.comm->members) {
    if (other.peer == network_.rank()) {
      continue;
    }
    if (first_to_know || peers_[other.peer]) {
      tell(contact(other.peer), other, news);
    } else {
      ++news.strangers;
    }
  }
  if (news.strangers != 0) {
    untold_.push_back(std::move(news));
  }
}

void engine::tell(peer& to, const member& as, const bad_news& news) {
  const control content{{static_cast<std::uint32_t>(news.why.culprit), 0},
                        static_cast<std::uint64_t>(news.why.code)};
  queue_control(to, {news.kind, content, as.context | internal_context, news.sequence});
}

void engine::tell_newcomer(peer& met) {
  for (bad_news& news : untold_) {
    if (const int rank = news.comm->rank_of(met.id); rank >= 0) {
      tell(met, news.comm->members[static_cast<std::size_t>(rank)], news);
      --news.strangers;
    }
  }
  std::erase_if(untold_, [](const bad_news& news) { return news.strangers == 0; });
}

void engine::on_abandon(std::uint32_t context, std::uint64_t sequence, abandonment why) {
  if ((context & internal_context) == 0 ||
      !abandoned_.try_emplace({context, sequence}, why).second) {
    return;
  }
  fail_abandoned_operations();
  while (stored_message* found = unexpected_.find({sequence, context, match_key::any_peer})) {
    discard(unstore(*found));
  }
}

void engine::retire(const comm_state& comm, std::uint64_t sequence, worker& here) {
  const visit inside(*this, here);
  on_abandon(comm.context | internal_context, sequence, {errc::peer_closed, comm.rank});
  serve_peers();
}

void engine::fail_abandoned_operations() {
  fail_abandoned_receives();
  for (send_state* op : uncommitted_sends()) {
    if ((op->key.context & internal_context) == 0) {
      continue;
    }
    const abandonment* const why =
        abandoned_collective(static_cast<collective_send*>(op)->own_context, op->key.tag);
    if (why != nullptr && take_back(*op)) {
      op->set_error(why->code);
      op->culprit = why->culprit;
      complete(*op);
    }
  }
}

void engine::fail_abandoned_receives() {
  for (recv_state* op : posted_.all()) {
    if (abandoned(op->key) != nullptr) {
      posted_.remove(*op);
      can_be_matched(*op);
      complete(*op);
    }
  }
}

void engine::reconsider(std::uint32_t context) {
  fail_abandoned_receives();
  if (abandoned({0, context, network_.rank()}) == nullptr) {
    return;
  }
  for (const std::uint32_t each : {context, context | internal_context}) {
    while (stored_message* found =
               unexpected_.find({0, each | match_key::any_tag_bit, match_key::any_peer})) {
      discard(unstore(*found));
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
  for (send_state* op = to.backlog.first(); op != nullptr; op = to.backlog.after(*op)) {
    sends.push_back(op);
  }
  return sends;
}

const abandonment* engine::abandoned_collective(std::uint32_t context,
                                                std::uint64_t sequence) const noexcept {
  if (const auto found = abandoned_.find({context, sequence}); found != abandoned_.end()) {
    return &found->second;
  }
  const auto doomed = doomed_.find(context);
  const bool covered =
      doomed != doomed_.end() && sequence >= doomed->second.first && sequence < first_shrink;
  return covered ? &doomed->second.why : nullptr;
}

const abandonment* engine::abandoned(const match_key& key) const noexcept {
  const abandonment* const why =
      (key.context & internal_context) != 0 ? abandoned_collective(key.context, key.tag) : nullptr;
  const bool extended = (key.context & extension_context) != 0 && extension_;
  return why == nullptr && extended ? extension_->obstacle(key) : why;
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
