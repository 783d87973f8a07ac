#pragma once

#include "sched/driver.hpp"
#include "sched/sleeper.hpp"
#include "sched/timer_queue.hpp"

#include <cofab/detail/worker.hpp>

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace cofab::detail {

/// Runs jobs, timers and the driver on one worker, and sleeps when none of them has work.
class executor {
 public:
  explicit executor(driver& outside) noexcept : driver_(outside) {}

  [[nodiscard]] driver& outside() const noexcept { return driver_; }

  /// Schedules `item` from any thread.
  void post(job& item) noexcept;

  /// Schedules `first` and blocks until `finish(done)` is called, as the worker if that is free.
  void run(job& first, const bool& done);
  void finish(bool& done) noexcept;

  void add_timer(sleep_op& timer) { timers_.add(timer, driver_.now()); }
  void cancel_timer(sleep_op& timer, worker& here) noexcept { timers_.cancel(timer, here); }

 private:
  void work_until(const bool& done) noexcept;
  void wait_for_work() noexcept;
  bool poll(bool waiting) noexcept;
  bool tick(duration now) noexcept;
  void sleep(duration idle) noexcept;

  driver& driver_;
  worker worker_{*this};
  timer_queue timers_;

  // Reading the clock costs more than a turn, so it is read every `stride_` turns.
  unsigned stride_ = 1;
  unsigned turns_to_tick_ = 1;
  duration last_tick_{};
  duration last_event_check_{};
  bool crowded_ = false;

  std::atomic<bool> inbox_filled_ = false;
  std::mutex mutex_;  // Guards the members from here to the condition variable.
  job_queue inbox_;
  bool role_taken_ = false;
  bool asleep_ = false;
  std::condition_variable changed_;

  sleeper sleeper_;
};

}  // namespace cofab::detail
