#pragma once

#include "fabric/posix.hpp"

#include <sys/epoll.h>

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

namespace cofab::fabric {

/// Rare events (sockets, process exits, retries) behind one descriptor.
/// A callback may be called without cause, and may destroy its own subscription.
class reactor {
 public:
  using callback = std::function<void()>;

  /// The callback is not called once this is destroyed. Destroy it before closing the descriptor.
  using subscription = std::shared_ptr<void>;

  reactor();
  reactor(const reactor&) = delete;
  reactor& operator=(const reactor&) = delete;

  [[nodiscard]] subscription watch(int descriptor, callback on_ready, unsigned events = EPOLLIN);
  [[nodiscard]] subscription after(std::chrono::nanoseconds delay, callback on_time);

  /// Lets `descriptor` make ours readable, or stops that. Unlike `watch`, it allocates nothing.
  bool wake_on(int descriptor) noexcept;
  void stop_waking_on(int descriptor) noexcept;

  /// Runs the callbacks that are due. Returns whether there were any.
  bool dispatch() noexcept;

  [[nodiscard]] int descriptor() const noexcept { return epoll_.get(); }

  /// Makes `descriptor()` readable. Any thread may call this.
  void wake() noexcept;

 private:
  using clock = std::chrono::steady_clock;

  void run_due_timers();
  void set_alarm() noexcept;

  unique_fd epoll_;
  std::unordered_map<int, callback> watches_;
  std::multimap<clock::time_point, std::weak_ptr<callback>> timers_;
  unique_fd bell_;
  unique_fd alarm_;
  subscription bell_watch_;
  subscription alarm_watch_;
};

}  // namespace cofab::fabric
