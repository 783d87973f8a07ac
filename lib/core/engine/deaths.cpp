// What the death of a member means for a communicator as a whole.

#include "core/engine/engine.hpp"

#include <algorithm>

namespace cofab::detail {
namespace {

constexpr std::chrono::milliseconds last_chance_length{500};

bool has_died(const peer* other) noexcept {
  return other != nullptr && other->gone && other->gone->code == errc::peer_failed;
}

}  // namespace

void engine::enrol(const std::shared_ptr<comm_state>& comm, worker& here) {
  const visit inside(*this, here);
  if (comm->connection) {
    comm->connection->contexts.push_back(comm->context);
  }
  if (communicators_.size() == communicators_.capacity()) {
    std::erase_if(communicators_, [](const auto& each) { return each.expired(); });
    communicators_.reserve(2 * communicators_.size());
  }
  communicators_.push_back(comm);
  for (int rank = 0; rank < comm->size; ++rank) {
    if (has_died(peers_[comm->members[static_cast<std::size_t>(rank)].peer].get())) {
      doom(*comm, rank);
      return;
    }
  }
}

std::vector<std::uint32_t> engine::dead_members(const comm_state& comm, worker& here) {
  const visit inside(*this, here);
  std::vector<std::uint32_t> ranks;
  for (std::uint32_t rank = 0; rank < comm.members.size(); ++rank) {
    if (has_died(peers_[comm.members[rank].peer].get())) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

void engine::on_death(const peer& lost) noexcept {
  for (recv_state* const op : probes_.all()) {
    if (op->lookup == message_op::manner::watching && report_death(*op)) {
      probes_.remove(*op);
      complete(*op);
    }
  }
  for (const auto& each : communicators_) {
    if (const auto comm = each.lock(); comm && !leaving_ && comm->rank_of(lost.id) >= 0) {
      doom(*comm, comm->rank_of(lost.id));
    }
  }
}

/// A rank that knows of a death may never start another collective, and members that wait for it
/// in one may have no link to the dead rank. So it fails all that it has not started, everywhere.
void engine::doom(const comm_state& comm, int dead_rank) {
  // With two ranks, the survivor waits for the dead one directly.
  if (comm.size > 2) {
    end_collectives(comm, {errc::peer_failed, dead_rank});
  }
}

void engine::renounce(const comm_state& comm, worker& here) {
  const visit inside(*this, here);
  end_collectives(comm, {errc::cancelled, comm.rank});
  serve_peers();
}

void engine::end_collectives(const comm_state& comm, abandonment why) {
  if (std::exchange(comm.doom_spread, true)) {
    return;
  }
  const bad_news news{comm.shared_from_this(), record_kind::doom, comm.collectives_started, why};
  spread(news, on_doom(comm.context | internal_context, news.sequence, why));
  last_chances_.push_back({now() + last_chance_length, comm.context | internal_context, why});
}

/// Fails the collectives that were under way at a death, and still are. The dead rank may have
/// done its part, so they had a last chance; but they must not wait for members that compute.
bool engine::end_last_chances() noexcept {
  if (now() < last_chances_.front().end) {
    return false;
  }
  catch_up();
  const last_chance over = last_chances_.front();
  last_chances_.pop_front();
  on_doom(over.context, 0, over.why);
  return true;
}

/// Returns false if that was known.
bool engine::on_doom(std::uint32_t context, std::uint64_t first, abandonment why) {
  const auto [entry, added] = doomed_.try_emplace(context, doomed_collectives{first, why});
  if (!added && entry->second.first <= first) {
    return false;
  }
  entry->second.first = first;
  fail_abandoned_operations();
  for (stored_message* const message : unexpected_.all()) {
    if (message->key.context == context && abandoned(message->key) != nullptr) {
      discard(unstore(*message));
    }
  }
  return true;
}

bool engine::begin_watching(recv_state& op) noexcept {
  if (report_death(op)) {
    op.finish();
    return true;
  }
  for (const member& other : op.senders->members) {
    contact(other.peer);
  }
  // As a wildcard, it fails once no other member is left.
  can_be_matched(op);
  probes_.add(op);
  return false;
}

/// Gives `op` a dead member that no other has been given, if there is one.
bool engine::report_death(recv_state& op) {
  comm_state& comm = *op.senders;
  comm.deaths_reported.resize(comm.members.size());
  for (std::size_t rank = 0; rank < comm.members.size(); ++rank) {
    if (!comm.deaths_reported[rank] && has_died(peers_[comm.members[rank].peer].get())) {
      comm.deaths_reported[rank] = true;
      op.rank = static_cast<int>(rank);
      return true;
    }
  }
  return false;
}

}  // namespace cofab::detail
