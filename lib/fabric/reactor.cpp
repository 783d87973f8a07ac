#include "fabric/reactor.hpp"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <array>

namespace cofab::fabric {

reactor::reactor()
    : epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create")),
      bell_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
      alarm_(checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd")),
      bell_watch_(watch(bell_.get(),
                        [this] {
                          eventfd_t rings = 0;
                          eventfd_read(bell_.get(), &rings);
                        })),
      alarm_watch_(watch(alarm_.get(), [this] { run_due_timers(); })) {}

reactor::subscription reactor::watch(int descriptor, callback on_ready, unsigned events) {
  epoll_event event{events, {.fd = descriptor}};
  checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event), "epoll_ctl");
  watches_[descriptor] = std::move(on_ready);
  return {this, [descriptor](reactor* self) {
            epoll_ctl(self->epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
            self->watches_.erase(descriptor);
          }};
}

reactor::subscription reactor::after(std::chrono::nanoseconds delay, callback on_time) {
  auto timer = std::make_shared<callback>(std::move(on_time));
  timers_.emplace(clock::now() + delay, timer);
  set_alarm();
  return timer;
}

bool reactor::wake_on(int descriptor) noexcept {
  epoll_event event{EPOLLIN, {.fd = descriptor}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) == 0;
}

void reactor::stop_waking_on(int descriptor) noexcept {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

bool reactor::dispatch() noexcept {
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (int i = 0; i < count; ++i) {
    const int descriptor = events[static_cast<std::size_t>(i)].data.fd;
    if (const auto found = watches_.find(descriptor); found != watches_.end()) {
      callback(found->second)();
    }
  }
  return count > 0;
}

void reactor::wake() noexcept { eventfd_write(bell_.get(), 1); }

void reactor::run_due_timers() {
  const auto now = clock::now();
  while (!timers_.empty() && timers_.begin()->first <= now) {
    if (const auto timer = timers_.extract(timers_.begin()).mapped().lock()) {
      (*timer)();
    }
  }
  set_alarm();
}

void reactor::set_alarm() noexcept {
  itimerspec when{};
  if (!timers_.empty()) {
    const auto due = timers_.begin()->first.time_since_epoch();
    const auto seconds = std::chrono::floor<std::chrono::seconds>(due);
    when.it_value = {seconds.count(), (due - seconds).count()};
  }
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &when, nullptr);
}

}  // namespace cofab::fabric
