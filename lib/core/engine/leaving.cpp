// Leaving the job. Copies of buffered messages may have to wait for their receivers first. Peers
// get a farewell meanwhile, so that none waits for a rank that only waits for it.

#include "core/engine/extension.hpp"

#include <algorithm>

namespace cofab::detail {

void engine::leave(worker& here) noexcept {
  const visit inside(*this, here);
  try_to_leave();
}

bool engine::has_left(worker& here) noexcept {
  const visit inside(*this, here);
  if (!leaving_) {
    try_to_leave();
  }
  return leaving_ && network_.has_left();
}

void engine::try_to_leave() noexcept {
  serve_peers();
  if (std::ranges::none_of(peers_, [](const auto& to) { return to && to->buffered.held() != 0; })) {
    leaving_ = true;
    network_.leave();
    return;
  }
  for (const auto& to : peers_) {
    if (to && to->claim_farewell()) {
      queue_control(*to, {record_kind::farewell, {}});
    }
  }
  serve_peers();
}

/// The link stays up for the messages that it has announced. For all else the peer is gone.
void engine::on_farewell(peer& from) noexcept {
  mark_gone(from, {errc::peer_closed, "has left the job"});
  for (send_state* const op : uncommitted_sends(from)) {
    if (take_back(*op)) {
      fail(*op, from);
    }
  }
  fail_waits_for(from);
  if (extension_) {
    extension_->on_leaving(from);
  }
}

// Copies remain only if leaving was cut short.
engine::~engine() {
  for (const auto& to : peers_) {
    if (!to) {
      continue;
    }
    const list<buffer_ledger::copy>& copies = to->buffered.copies();
    for (const buffer_ledger::copy* next = copies.first(); next != nullptr;) {
      send_state& op = *std::exchange(next, copies.after(*next))->op;
      // The peer or the provider may still be reading one that is committed, so that must stay.
      if (op.state == phase::queued || (op.state == phase::announced && revoke(*to, op))) {
        destroy_copy(*to, op);
      }
    }
  }
}

}  // namespace cofab::detail
