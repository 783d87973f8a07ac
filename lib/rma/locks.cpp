// Lock epochs. They take their locks in rank order, so that two `lock_all` cannot deadlock with
// the requests that are queued between them.

#include "rma/window_service.hpp"

namespace cofab::detail {

void window_state::take_locks(epoch_state& epoch) noexcept {
  const epoch_id id = epoch.id();
  epoch.requesting = true;
  while (epoch.requested == epoch.granted && epoch.granted < epoch.members.size()) {
    route& next = *epoch.members[epoch.requested++];
    if (next.lost()) {
      return fail_lock(epoch, *next.lost());
    }
    if (next.lock(id, epoch.locking)) {
      ++epoch.granted;
    } else if (service_.epochs().find(id) == nullptr) {
      return;
    }
  }
  epoch.requesting = false;
  if (epoch.granted == epoch.members.size()) {
    offer_shortcut(epoch, *epoch.members.front());
    service_.finish(*std::exchange(epoch.pending, nullptr));
  }
}

void window_state::release_locks(epoch_state& epoch) noexcept {
  for (route* way : std::span(epoch.members).first(epoch.requested)) {
    way->unlock(epoch.id());
  }
  end_epoch(epoch);
}

/// Null unless that epoch is waiting for the lock of `from`.
epoch_state* window_state::awaiting_lock(epoch_id id, const route& from) const noexcept {
  epoch_state* const epoch = service_.epochs().find(id);
  const bool waits = epoch != nullptr && epoch->pending != nullptr &&
                     epoch->requested > epoch->granted && epoch->members[epoch->granted] == &from;
  return waits ? epoch : nullptr;
}

void window_state::on_granted(epoch_id id, const route& from) noexcept {
  if (epoch_state* const epoch = awaiting_lock(id, from)) {
    ++epoch->granted;
    if (!epoch->requesting) {
      take_locks(*epoch);
    }
  }
}

void window_state::on_denied(epoch_id id, const route& from, int holder) noexcept {
  if (epoch_state* const epoch = awaiting_lock(id, from)) {
    --epoch->requested;
    fail_lock(*epoch, {errc::peer_failed, holder, "ended while it held the lock"});
  }
}

void window_state::fail_lock(epoch_state& epoch, const mishap& why) noexcept {
  window_op& op = *std::exchange(epoch.pending, nullptr);
  release_locks(epoch);
  service_.fail(op, why);
}

}  // namespace cofab::detail
