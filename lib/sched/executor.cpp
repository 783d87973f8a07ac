#include "sched/executor.hpp"

#include "sched/cpu.hpp"

#include <cofab/detail/blocking_call.hpp>
#include <cofab/detail/foreign.hpp>
#include <cofab/error.hpp>

#include <algorithm>
#include <thread>

namespace cofab::detail {
namespace {

using namespace std::chrono_literals;

constexpr unsigned longest_stride = 16;
constexpr duration slow_stride = 50us;
constexpr duration event_check_interval = 100us;

// An idle worker spins, then offers its core to others between polls, then sleeps.
constexpr unsigned polls_per_clock_reading = 32;
constexpr duration spin_time = 20us;
constexpr duration awake_time = 250us;
/// A `sched_yield` that takes this long has run another thread.
constexpr duration crowded_yield = 2us;

thread_local worker* acting_as = nullptr;

}  // namespace

worker* current_worker() noexcept { return acting_as; }

void worker::flush_driver() noexcept {
  flush_wanted_ = false;
  owner_.outside().flush(*this);
}

void executor::post(job& item) noexcept {
  const std::lock_guard lock(mutex_);
  inbox_.push(item);
  inbox_filled_.store(true, std::memory_order_relaxed);
  if (std::exchange(asleep_, false)) {
    driver_.wake();
  }
}

void executor::run(job& first, const bool& done) {
  if (acting_as != nullptr) {
    throw_error(errc::invalid_argument, "block_on was called inside a task: use co_await there");
  }
  post(first);
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return done || !role_taken_; });
  if (done) {
    return;
  }
  role_taken_ = true;
  acting_as = &worker_;
  lock.unlock();
  work_until(done);
  lock.lock();
  role_taken_ = false;
  acting_as = nullptr;
  changed_.notify_all();
}

void executor::finish(bool& done) noexcept {
  const std::lock_guard lock(mutex_);
  done = true;
  changed_.notify_all();
}

void executor::work_until(const bool& done) noexcept {
  while (!done) {
    if (--turns_to_tick_ == 0) {
      const duration now = driver_.now();
      stride_ = now - last_tick_ > slow_stride ? 1 : std::min(stride_ * 2, longest_stride);
      turns_to_tick_ = stride_;
      tick(now);
    }
    if (worker_.busy()) {
      poll(false);
    } else {
      wait_for_work();
    }
    worker_.turn_ = worker_.ready_.take_all();
    while (job* item = worker_.turn_) {
      worker_.turn_ = item->next;
      item->run(*item, worker_);
    }
    worker_.flush();
  }
}

inline bool executor::poll(bool waiting) noexcept {
  if (inbox_filled_.load(std::memory_order_relaxed)) [[unlikely]] {
    const std::lock_guard lock(mutex_);
    inbox_filled_.store(false, std::memory_order_relaxed);
    for (job* item = inbox_.take_all(); item != nullptr;) {
      worker_.schedule(*std::exchange(item, item->next));
    }
  }
  return driver_.poll(worker_, waiting);
}

bool executor::tick(duration now) noexcept {
  last_tick_ = now;
  if (!timers_.empty()) {
    timers_.expire(now, worker_);
  }
  if (now - last_event_check_ < event_check_interval) {
    return false;
  }
  last_event_check_ = now;
  return driver_.check_events(worker_);
}

inline void executor::wait_for_work() noexcept {
  bool progressed = true;
  duration idle_since{};
  while (true) {
    for (unsigned polls = crowded_ ? 1 : polls_per_clock_reading; polls != 0; --polls) {
      const bool news = poll(true);
      if (worker_.busy()) {
        return;
      }
      if (news) {
        progressed = true;
        break;
      }
      spin_pause();
    }
    const duration now = driver_.now();
    if (tick(now) || progressed) {
      progressed = false;
      idle_since = now;
    }
    if (worker_.busy()) {
      return;
    }
    const duration idle = now - idle_since;
    if (idle > awake_time) {
      sleep(idle);
      progressed = driver_.check_events(worker_);
    } else if (crowded_ || idle > spin_time) {
      std::this_thread::yield();
      crowded_ = driver_.now() - now > crowded_yield;
    }
  }
}

void executor::sleep(duration idle) noexcept {
  const duration limit =
      std::min(driver_.arm(worker_, idle),
               timers_.empty() ? driver::for_ever : timers_.next_deadline() - driver_.now());
  std::unique_lock lock(mutex_);
  if (limit > duration::zero() && !worker_.busy() && inbox_.empty()) {
    asleep_ = true;
    lock.unlock();
    sleeper_.sleep(driver_.descriptor(), limit);
    lock.lock();
    asleep_ = false;
  }
  lock.unlock();
  driver_.disarm(worker_);
}

void run_to_completion(executor& owner, void* op, bool (*start)(void*, waiter&, worker&) noexcept) {
  struct call : job, waiter {
    void* op;
    decltype(start) start_op;
    bool done = false;
  };
  call self{{[](job& base, worker& here) noexcept {
              auto& started = static_cast<call&>(base);
              if (started.start_op(started.op, started, here)) {
                started.notify(here);
              }
            }},
            {[](waiter& base, worker& here, const operation_base*) noexcept {
              // By way of the queue, since the caller destroys the operation as soon as it hears.
              auto& finished = static_cast<call&>(base);
              finished.run = [](job& item, worker& later) noexcept {
                later.owner().finish(static_cast<call&>(item).done);
              };
              here.schedule(finished);
            }},
            op,
            start};
  owner.run(self, self.done);
}

void remote_completion::complete(const operation_base* failed) noexcept {
  failed_ = failed;
  owner_->post(*this);
}

void remote_completion::deliver(job& base, worker& here) noexcept {
  auto& self = static_cast<remote_completion&>(base);
  self.parent_->notify(here, self.failed_);
}

}  // namespace cofab::detail
