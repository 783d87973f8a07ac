#include "sched/timer_queue.hpp"

#include "sched/executor.hpp"

#include <cofab/error.hpp>

namespace cofab::detail {

duration timer_queue::next_deadline() const noexcept {
  return empty() ? duration::max() : timers_.begin()->first.first;
}

void timer_queue::add(sleep_op& timer, duration now) {
  timer.deadline_ = now + timer.length_;
  timer.ticket_ = ++tickets_;
  timers_.emplace(std::pair(timer.deadline_, timer.ticket_), &timer);
}

void timer_queue::cancel(sleep_op& timer, worker& here) noexcept {
  if (timers_.erase({timer.deadline_, timer.ticket_}) != 0) {
    timer.cancelled_ = true;
    timer.parent_->notify(here, &timer);
  }
}

void timer_queue::expire(duration now, worker& here) noexcept {
  while (next_deadline() <= now) {
    sleep_op* timer = timers_.begin()->second;
    timers_.erase(timers_.begin());
    timer->parent_->notify(here);
  }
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
