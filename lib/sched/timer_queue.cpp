#include "sched/timer_queue.hpp"

#include "sched/executor.hpp"

#include <cofab/error.hpp>

namespace cofab::detail {

void timer_queue::note_next_deadline() noexcept {
  next_deadline_.store(timers_.empty() ? duration::max() : timers_.begin()->first.first);
}

bool timer_queue::add(sleep_op& timer, duration now) {
  const std::lock_guard lock(mutex_);
  timer.deadline_ = now + timer.length_;
  timer.ticket_ = ++tickets_;
  const auto added = timers_.emplace(std::pair(timer.deadline_, timer.ticket_), &timer).first;
  note_next_deadline();
  return added == timers_.begin();
}

void timer_queue::cancel(sleep_op& timer, worker& here) noexcept {
  const std::lock_guard lock(mutex_);
  if (timers_.erase({timer.deadline_, timer.ticket_}) != 0) {
    note_next_deadline();
    timer.cancelled_ = true;
    timer.parent_->notify(here, &timer);
  }
}

void timer_queue::expire(duration now, worker& here) noexcept {
  const std::lock_guard lock(mutex_);
  while (!timers_.empty() && timers_.begin()->first.first <= now) {
    timers_.extract(timers_.begin()).mapped()->parent_->notify(here);
  }
  note_next_deadline();
}

std::vector<local_wait> timer_queue::waits(duration now) {
  const std::lock_guard lock(mutex_);
  std::vector<local_wait> all;
  for (const auto& [place, timer] : timers_) {
    const duration left = std::max(timer->deadline_ - now, duration::zero());
    all.push_back({timer->site_, timer->length_ - std::min(left, timer->length_), true,
                   timer->length_ < century ? std::optional(left) : std::nullopt});
  }
  return all;
}

bool sleep_op::start(waiter& parent, worker& here) noexcept {
  parent_ = &parent;
  cancelled_ = false;
  here.owner().add_timer(*this);
  return false;
}

void sleep_op::cancel(worker& here) noexcept { here.owner().cancel_timer(*this, here); }

void sleep_op::take() const {
  if (cancelled_) {
    throw_error(errc::cancelled, "sleep_for");
  }
}

}  // namespace cofab::detail
