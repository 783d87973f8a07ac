// What the death of a member means for a communicator as a whole.

#include "core/engine/engine.hpp"

namespace cofab::detail {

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
  if (const auto dead = dead_members(*comm); !dead.empty()) {
    doom(*comm, static_cast<int>(dead.front()));
  }
}

std::vector<std::uint32_t> engine::dead_members(const comm_state& comm) const {
  std::vector<std::uint32_t> ranks;
  for (std::uint32_t rank = 0; rank < comm.members.size(); ++rank) {
    const peer* const other = peers_[comm.members[rank].peer].get();
    if (other != nullptr && other->gone && other->gone->code == errc::peer_failed) {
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
  for (const std::uint32_t rank : dead_members(comm)) {
    if (!comm.deaths_reported[rank]) {
      comm.deaths_reported[rank] = true;
      op.rank = static_cast<int>(rank);
      return true;
    }
  }
  return false;
}

}  // namespace cofab::detail
