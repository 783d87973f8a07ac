// The order of this rank's requests to a member: its queue, the close of an epoch, and flushes.

#include "rma/window_service.hpp"

namespace cofab::detail {

route::verdict route::permission(std::uint64_t epoch) const noexcept {
  if (epoch == 0) {
    return verdict::accepted;
  }
  if (!look_for(signal::posted, epoch)) {
    return verdict::pending;
  }
  return has_heard(signal::withdrawn, epoch) ? verdict::refused : verdict::accepted;
}

std::byte* route::open_memory(bool awaits_post) const noexcept {
  const bool open = is_direct() && permission(awaits_post ? accesses_ : 0) == verdict::accepted;
  return open ? memory_->elements().data() : nullptr;
}

void route::push(const request& next) noexcept {
  if (lost_) {
    return;
  }
  if (!requests_.empty() || !perform(next)) {
    requests_.push_back(next);
  }
  window_.attend_to(*this);
}

bool route::work() noexcept {
  const std::uint64_t before = requests_done_;
  for (; !requests_.empty() && perform(requests_.front()); requests_.pop_front()) {
    ++requests_done_;
  }
  return requests_done_ != before;
}

/// Returns true once the request has taken effect.
bool route::perform(const request& next) noexcept {
  switch (next.what) {
    case request::nothing:
      return true;
    case request::access:
    case request::sole_access:
      return perform_access(next);
    case request::completion:
      return drained() && perform_complete(next.number);
    case request::give_up:
      if (transfers_ == 0 && mapped()) {
        store_signal(signal::abandoned, next.number);
      }
      return transfers_ == 0 && (mapped() || emit(window_record::abandoned, next.number));
    case request::lock_shared:
    case request::lock_exclusive: {
      const bool shared = next.what == request::lock_shared;
      if (!mapped()) {
        return emit(shared ? window_record::lock_shared : window_record::lock_exclusive,
                    next.number);
      }
      agent().request(next.number, shared ? lock_mode::shared : lock_mode::exclusive);
      return true;
    }
    case request::release:
      if (!drained() || (!mapped() && !emit(window_record::unlock, next.number))) {
        return false;
      }
      mapped() ? agent().release(next.number) : note_debt();
      return true;
    case request::finish:
    case request::confirm:
      return perform_flush(next);
  }
  return true;
}

void route::fail_requests(const mishap& why) noexcept {
  for (; !requests_.empty(); requests_.pop_front()) {
    if (access_op* const op = requests_.front().op) {
      fail(*op, why);
    }
  }
  for (; !questions_.empty(); questions_.pop_front()) {
    if (access_op* const op = questions_.front().op) {
      fail(*op, why);
    }
  }
}

// Closing an access epoch.

bool route::perform_complete(std::uint64_t epoch) noexcept {
  // It goes before the post has come, so that an exchange takes one frame each way.
  if (!mapped() && last_complete_sent_ != epoch) {
    if (!begin_epoch(epoch) || !emit(window_record::completed, epoch)) {
      return false;
    }
    last_complete_sent_ = epoch;
    note_debt();
  }
  const verdict post = permission(epoch);
  if (post == verdict::refused) {
    last_refused_ = epoch;
  } else if (post == verdict::accepted) {
    last_accepted_ = epoch;
    // Whatever lets us access the member again comes after its `wait`.
    writes_confirmed_ = writes_;
    if (mapped()) {
      store_signal(signal::completed, epoch);
    }
  }
  return post != verdict::pending;
}

route::verdict route::complete_verdict() noexcept {
  if (last_accepted_ == accesses_) {
    return has_no_debt() ? verdict::accepted : verdict::pending;
  }
  return last_refused_ == accesses_ || lost_ ? verdict::refused : verdict::pending;
}

mishap route::refusal_of_complete() const noexcept {
  return lost_ && last_refused_ != accesses_ ? *lost_ : exposure_aborted();
}

void route::abandon() noexcept {
  if (last_accepted_ == accesses_) {
    return;
  }
  for (request& each : requests_) {
    const bool unbegun = each.op != nullptr && each.op->progress.issued == 0;
    if (each.number == accesses_ && (unbegun || each.what == request::completion)) {
      if (access_op* const op = std::exchange(each, {request::nothing, 0}).op) {
        fail(*op, {errc::epoch_aborted, window_.rank(), "has aborted its access epoch"});
      }
    }
  }
  work();
  push({request::give_up, accesses_});
}

// Flushing.

void route::flush(std::uint64_t ticket, bool confirm) noexcept {
  flush_asked_ = ticket;
  push({confirm ? request::confirm : request::finish, ticket});
}

bool route::perform_flush(const request& next) noexcept {
  if (transfers_ != 0) {
    return false;
  }
  if (next.what == request::confirm && (writes_ != writes_confirmed_ || !questions_.empty())) {
    return ask_for_confirmation(next.number);
  }
  if (questions_.empty()) {
    flush_done_ = next.number;
  }
  return questions_.empty();
}

route::verdict route::flush_verdict(std::uint64_t ticket) noexcept {
  if (flush_done_ >= ticket || flush_asked_ < ticket) {
    return has_no_debt() ? verdict::accepted : verdict::pending;
  }
  if (lost_ && loss_told_until_ == 0U) {
    loss_told_until_ = window_.last_ticket();
  }
  return lost_ ? verdict::refused : verdict::pending;
}

bool route::settled() const noexcept {
  if (lost_) {
    return !loss_told_until_ || (*loss_told_until_ != 0 && !window_.flushes(*loss_told_until_));
  }
  return requests_.empty() && drained() && writes_ == writes_confirmed_ && !debt_;
}

}  // namespace cofab::detail
