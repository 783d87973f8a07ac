// Opening, using and closing epochs, written once for every kind of route.

#include "rma/window_service.hpp"

namespace cofab::detail {
namespace {

using verdict = route::verdict;

epoch_state::kind kind_opened_by(window_op::verb action) noexcept {
  using enum window_op::verb;
  return action == post    ? epoch_state::kind::exposure
         : action == start ? epoch_state::kind::access
         : action == lock  ? epoch_state::kind::lock
                           : epoch_state::kind::lock_all;
}

}  // namespace

/// Null if an epoch of this kind may open.
const char* window_state::conflict_for(kind wanted) const noexcept {
  const auto is_open = [this](kind which) { return open_[static_cast<std::size_t>(which)] != 0; };
  if (is_open(kind::fence)) {
    return "a fence epoch is open on this window";
  }
  if (is_open(kind::exposure) && (wanted == kind::exposure || wanted == kind::fence)) {
    return "an exposure epoch is open on this window";
  }
  if (is_open(kind::access) && wanted != kind::exposure) {
    return "an access epoch is open on this window";
  }
  if ((is_open(kind::lock) || is_open(kind::lock_all)) &&
      (wanted == kind::access || wanted == kind::fence)) {
    return "a lock epoch is open on this window";
  }
  return nullptr;
}

epoch_state& window_state::add_epoch(kind what, std::source_location where) {
  epoch_state& added = service_.epochs().add(*this, what);
  epochs_.push_back(added);
  ++open_[static_cast<std::size_t>(what)];
  added.since = service_.here().owner().clock().stamp();
  added.where = where;
  trace(added, trace_event::shape::begin);
  return added;
}

void window_state::end_epoch(epoch_state& epoch) noexcept {
  if (epoch.what == kind::exposure) {
    memory_->control().exposed().store(false, std::memory_order_release);
  }
  trace(epoch, trace_event::shape::end);
  service_.forget_shortcuts(epoch);
  --open_[static_cast<std::size_t>(epoch.what)];
  unlink(epoch);
  service_.epochs().remove(epoch);
}

void window_state::open(opening_op& op) noexcept {
  const kind what = kind_opened_by(op.action);
  if (const char* conflict = conflict_for(what)) {
    return service_.refuse(op, errc::bad_epoch, conflict);
  }
  const std::span<const int> ranks =
      what == kind::lock ? std::span<const int>(&op.rank, 1) : std::span<const int>(op.members);
  if (!ranks.empty() && !(is_member(ranks.front()) && is_member(ranks.back()))) {
    op.rank = is_member(ranks.front()) ? ranks.back() : ranks.front();
    op.mode = addressing::rank;
    return service_.refuse(op, errc::invalid_argument, "the window has no such rank");
  }

  epoch_state& epoch = add_epoch(what, op.where);
  epoch.hand_to(op.opened);
  op.epoch = epoch.id();
  for (const int other : ranks) {
    route& way = *epoch.members.emplace_back(&route_to(other));
    if (what == kind::access) {
      way.start();
      way.access_epoch = epoch.id();
      offer_shortcut(epoch, way);
    }
  }
  if (what == kind::access) {
    return service_.finish(op);
  }
  if (what == kind::exposure) {
    memory_->control().exposed().store(true);
    epoch.pending = &op;
    return await(op);
  }
  for (int other = 0; what == kind::lock_all && is_member(other); ++other) {
    epoch.members.push_back(&route_to(other));
  }
  epoch.locking = op.locking;
  epoch.pending = &op;
  op.state = message_op::phase::posted;
  take_locks(epoch);
}

/// Null, with `op` finished, unless it may go on.
route* window_state::target_of(epoch_state& epoch, window_op& op) noexcept {
  if (op.mode == addressing::no_peer) {
    service_.finish(op);
    return nullptr;
  }
  if (op.mode != addressing::rank || !is_member(op.rank)) {
    service_.refuse(op, errc::invalid_argument, "the window has no such rank");
    return nullptr;
  }
  route* const known = routes_[static_cast<std::size_t>(op.rank)].get();
  if ((epoch.what == kind::access && (known == nullptr || known->access_epoch != epoch.id())) ||
      (epoch.what == kind::lock && known != epoch.members.front())) {
    service_.refuse(op, errc::bad_epoch, "that rank is no target of this epoch");
    return nullptr;
  }
  route& way = route_to(op.rank);
  if (way.lost()) {
    service_.fail(op, *way.lost());
    return nullptr;
  }
  return &way;
}

/// Returns false, with `op` finished, unless all its elements exist.
bool window_state::check_bounds(access_op& op) noexcept {
  const std::size_t in_buffer =
      op.buffer_size == element().size ? 1 : op.buffer_size / element().size;
  const std::size_t in_window = card_at(op.rank).count;
  const layout* const local = op.local_layout();
  const layout* const remote = op.remote_layout();
  const std::size_t count = local != nullptr ? local->size() : in_buffer;
  op.capacity = in_window;
  op.size = count;
  if (local != nullptr && local->extent() > in_buffer) {
    service_.refuse(op, errc::out_of_range, "the local layout reaches past the end of the data");
  } else if (remote != nullptr ? remote->extent() > in_window
                               : op.offset > in_window || count > in_window - op.offset) {
    service_.refuse(op, errc::out_of_range, nullptr);
  } else if (remote != nullptr &&
             (remote->size() != count || count > offset_mask / element().size)) {
    service_.refuse(op, errc::invalid_argument, "its two sides do not name equally many elements");
  } else {
    op.progress.total = count * element().size;
    return true;
  }
  return false;
}

void window_state::access(epoch_state& epoch, access_op& op) noexcept {
  if (epoch.barred) {
    return service_.refuse(op, errc::bad_epoch, "the epoch is being closed");
  }
  route* const way = target_of(epoch, op);
  if (way == nullptr || !check_bounds(op)) {
    return;
  }
  const bool awaits_post = epoch.what == kind::access;
  last_target_ = way;
  way->submit(op, awaits_post, epoch.what == kind::lock && epoch.locking == lock_mode::exclusive);
  offer_shortcut(epoch, *way);
}

void window_state::offer_shortcut(epoch_state& epoch, const route& way) noexcept {
  if (std::byte* const elements = way.open_memory(epoch.what == kind::access)) {
    service_.add_shortcut(epoch, way.rank(), elements, card_at(way.rank()).count);
  }
}

void window_state::close(epoch_state& epoch, closing_op& op) noexcept {
  if (op.action == verb::complete || op.action == verb::wait) {
    if (epoch.pending != nullptr) {
      return service_.refuse(op, errc::bad_epoch, "the epoch is being closed");
    }
    epoch.pending = &op;
    if (op.action == verb::complete && !std::exchange(epoch.barred, true)) {
      service_.forget_shortcuts(epoch);
      for (route* way : epoch.members) {
        way->complete();
      }
    }
    return await(op);
  }
  if (op.action == verb::settle) {
    // Between two ranks the meeting itself follows the data. A third could overtake it.
    return flush_all(op, size() > 2);
  }
  route* const only = op.mode != addressing::any_source && op.action == verb::flush
                          ? target_of(epoch, op)
                      : epoch.what == kind::lock ? epoch.members.front()
                                                 : nullptr;
  if (op.action == verb::unlock) {
    release_locks(epoch);
  } else if (op.mode != addressing::any_source && only == nullptr) {
    return;
  } else {
    full_fence();
  }
  if (only == nullptr) {
    return flush_all(op, true);
  }
  if (only->settled() && !only->lost()) {
    return service_.finish(op);
  }
  op.order = ++last_ticket_;
  only->flush(op.order, true);
  await(op);
}

void window_state::flush_all(closing_op& op, bool confirm) noexcept {
  op.order = ++last_ticket_;
  std::erase_if(unsettled_routes_, [](route* way) {
    way->listed_unsettled = !way->settled();
    return !way->listed_unsettled;
  });
  for (route* way : unsettled_routes_) {
    way->flush(op.order, confirm);
  }
  await(op);
}

bool window_state::flushes(std::uint64_t ticket) const noexcept {
  for (const window_op& op : waiting_) {
    if (op.action >= verb::flush && op.order <= ticket) {
      return true;
    }
  }
  return false;
}

void window_state::await(window_op& op) noexcept {
  if (step(op)) {
    return service_.finish(op);
  }
  op.state = message_op::phase::posted;
  op.key.context = context();
  waiting_.push_back(op);
  attend();
}

/// Returns true, with its error set if it has one, once `op` is over.
bool window_state::step(window_op& op) noexcept {
  return op.action == verb::post    ? step_post(op)
         : op.action >= verb::flush ? step_flush(op)
                                    : step_epoch(op);
}

bool window_state::step_post(window_op& op) noexcept {
  if (const int user = memory_->control().sole_user().load() - 1;
      is_member(user) && !route_to(user).other().gone) [[unlikely]] {
    return false;
  }
  epoch_state& epoch = *service_.epochs().find(op.epoch);
  epoch.pending = nullptr;
  for (route* way : epoch.members) {
    way->post();
  }
  return true;
}

bool window_state::step_epoch(window_op& op) noexcept {
  epoch_state& epoch = *service_.epochs().find(op.epoch);
  const bool exposure = epoch.what == kind::exposure;
  bool pending = false;
  for (route* way : epoch.members) {
    const verdict outcome = exposure ? way->access_verdict() : way->complete_verdict();
    if (outcome == verdict::refused) {
      window_service::blame(op, exposure ? way->refusal_of_access() : way->refusal_of_complete());
      epoch.pending = nullptr;
      abort(epoch);
      return true;
    }
    pending |= outcome == verdict::pending;
  }
  if (!pending) {
    end_epoch(epoch);
  }
  return !pending;
}

bool window_state::step_flush(window_op& op) noexcept {
  route* only = op.mode == addressing::rank ? &route_to(op.rank) : nullptr;
  bool pending = false;
  for (route* way : only != nullptr ? std::span(&only, 1) : std::span(unsettled_routes_)) {
    const verdict outcome = way->flush_verdict(op.order);
    if (outcome == verdict::refused) {
      window_service::blame(op, *way->lost());
      return true;
    }
    pending |= outcome == verdict::pending;
  }
  return !pending;
}

void window_state::cancel(window_op& op) noexcept {
  epoch_state* const epoch = service_.epochs().find(op.epoch);
  if (op.action == verb::lock || op.action == verb::lock_all) {
    return fail_lock(*epoch, {errc::cancelled, op.rank, nullptr});
  }
  if (op.action == verb::post) {
    end_epoch(*epoch);
  } else if (epoch != nullptr && epoch->pending == &op) {
    epoch->pending = nullptr;
  }
  unlink(op);
  service_.refuse(op, errc::cancelled, nullptr);
}

void window_state::abort(epoch_state& epoch) noexcept {
  const mishap why{errc::epoch_aborted, rank(), "has aborted the epoch"};
  if (epoch.what == kind::fence) {
    epoch.orphaned = true;
    if (!epoch.barred) {
      miss_meeting(epoch, {why.code, why.culprit});
    }
    return;
  }
  if (epoch.what == kind::lock || epoch.what == kind::lock_all) {
    return epoch.pending != nullptr ? fail_lock(epoch, why) : release_locks(epoch);
  }
  if (epoch.pending != nullptr) {
    unlink(*epoch.pending);
    service_.fail(*epoch.pending, why);
  }
  for (route* way : epoch.members) {
    epoch.what == kind::exposure ? way->withdraw() : way->abandon();
  }
  end_epoch(epoch);
}

}  // namespace cofab::detail
