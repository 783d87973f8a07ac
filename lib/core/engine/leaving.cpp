// Leaving the job, or a connection. Copies of buffered messages may have to wait for their
// receivers first. Peers get a farewell meanwhile, so that none waits for a rank that only waits
// for it.

#include "core/engine/extension.hpp"

#include <algorithm>

namespace cofab::detail {
namespace {

bool has_transfers_under_way(const peer& other) noexcept {
  return other.has_output() || !other.departing.empty() || (other.partial && other.partial->op) ||
         other.has_outgoing_transfer() ||
         std::ranges::any_of(other.incoming, [](const incoming_transfer& each) {
           return each.now > incoming_transfer::step::unmatched;
         });
}

}  // namespace

bool engine::leave(worker& here) noexcept {
  const visit inside(*this, here);
  wants_to_leave_ = true;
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

/// Leaves one peer. Returns true once nothing is under way, and ignores it from then on.
bool engine::try_to_seal(peer& other) {
  serve_peers();
  if (other.buffered.held() != 0) {
    // As when leaving the job: the peer must not wait for us while we wait for it.
    if (other.claim_farewell()) {
      queue_control(other, {record_kind::farewell, {}});
    }
    return false;
  }
  mark_gone(other, {errc::peer_closed, "has been disconnected"});
  on_farewell(other);
  serve_peers();
  // Until these end, the peer may be copying to or from a caller's buffer.
  if (other.out.link() != nullptr && has_transfers_under_way(other)) {
    return false;
  }
  fail_incoming(other);
  other.dropped = true;
  return true;
}

void engine::clear_away(const connection_record& ended) {
  std::vector<std::uint32_t> contexts = ended.contexts;
  std::ranges::sort(contexts);
  for (stored_message* const message : unexpected_.all()) {
    if (message->key.peer == ended.peer ||
        std::ranges::binary_search(contexts, message->key.context & ~internal_context)) {
      discard(unstore(*message));
    }
  }
  for (const std::uint32_t context : contexts) {
    abandoned_.forget(context | internal_context);
  }
}

// Copies remain only if leaving was cut short.
engine::~engine() {
  for (const auto& to : peers_) {
    if (!to) {
      continue;
    }
    for (const buffer_ledger::copy& each : to->buffered.copies()) {
      send_state& op = *each.op;
      // The peer or the provider may still be reading one that is committed, so that must stay.
      if (op.state == phase::queued || (op.state == phase::announced && revoke(*to, op))) {
        destroy_copy(*to, op);
      }
    }
  }
}

}  // namespace cofab::detail
