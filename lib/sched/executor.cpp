#include "sched/executor.hpp"

#include "sched/cpu.hpp"

#include <algorithm>

namespace cofab::detail {
namespace {

using namespace std::chrono_literals;
constexpr auto relaxed = std::memory_order_relaxed;

constexpr unsigned longest_stride = 32;
constexpr duration slow_stride = 50us;
constexpr duration event_check_interval = 100us;

// An idle worker spins, then offers its core to others between polls, then sleeps.
constexpr unsigned polls_per_clock_reading = 32;
constexpr duration spin_time = 20us;
/// A caller spins for about two thread switches before it makes way for another, crowded or not.
/// While its partner on the other rank is running too, neither then has to switch.
constexpr duration caller_spin_time = 5us;
constexpr duration awake_time = 250us;
/// A `sched_yield` that takes this long has run another thread.
constexpr duration crowded_yield = 2us;

/// How long a guest may keep its own loop waiting.
constexpr duration guest_slice = 50us;

}  // namespace

executor::executor(driver& outside, std::size_t workers)
    : driver_(outside),
      threaded_(workers > 1),
      first_(*seats_.emplace_back(std::make_unique<seat>(*this, threaded_))) {
  while (!outside.has_virtual_time() && seats_.size() < workers) {
    seats_.push_back(std::make_unique<seat>(*this, threaded_));
  }
  try {
    start_threads();
  } catch (...) {
    stop_threads();
    throw;
  }
}

executor::~executor() { stop_threads(); }

void executor::post(job& item) noexcept {
  // All under the lock, since the executor may be gone as soon as the job has run.
  const std::lock_guard lock(mutex_);
  inbox_.push(item);
  inbox_filled_.store(true);
  wake_sleeper();
}

void executor::add_timer(sleep_op& timer) noexcept {
  if (timers_.add(timer, driver_.now())) {
    wake_sleeper();
  }
}

void executor::wake_sleeper() noexcept {
  if (asleep_.load() && asleep_.exchange(false)) {
    driver_.wake();
  }
}

[[gnu::always_inline]] inline bool executor::poll(seat& self, bool waiting) noexcept {
  if (inbox_filled_.load(relaxed) && take_inbox(self) && waiting) [[unlikely]] {
    return true;
  }
  return driver_.poll(self, waiting);
}

[[gnu::always_inline]] inline void executor::end_turn(seat& self) noexcept {
  const bool due = --self.turns_to_tick == 0;
  if (due) {
    const duration now = driver_.now();
    self.stride =
        now - self.last_tick > slow_stride ? 1 : std::min(self.stride * 2, longest_stride);
    self.turns_to_tick = self.stride;
    tick(self, now);
  } else if (timers_.next_deadline() != duration::max()) {
    // Turns may suddenly have become long, and a timer must not wait out a whole stride of them.
    expire_timers(self, driver_.now());
  }
  // Busy workers that polled after every turn would fight over the driver.
  if (self.busy() && (!threaded_ || (due && attendant_.load(relaxed) == nullptr))) {
    poll(self, false);
  }
}

[[gnu::always_inline]] inline void executor::run_turn(seat& self) noexcept {
  self.turns.store(self.turns.load(relaxed) + 1, relaxed);
  self.progressed = true;
  for (std::size_t count = self.ready_.size(); count != 0; --count) {
    if (job* const item = self.pop()) {
      item->run(*item, self);
    }
  }
  self.flush();
  end_turn(self);
}

/// Polls, and in time sleeps, until there is work or `stop` is set. Returns false if it gave up
/// first: it was dismissed, or `manner` does not let it wait any longer.
[[gnu::always_inline]] inline bool executor::poll_for_work(seat& self, const flag& stop,
                                                           idling manner) noexcept {
  const auto satisfied = [&] { return self.busy() || stop.load(std::memory_order_acquire); };
  while (true) {
    for (unsigned polls = self.crowded != 0 ? 1 : polls_per_clock_reading; polls != 0; --polls) {
      const bool news = poll(self, true);
      self.progressed |= news;
      if (satisfied()) {
        return true;
      }
      if (threaded_ && attendant_.load(relaxed) != &self) {
        return false;
      }
      if (news) {
        break;
      }
      spin_pause();
    }
    if (!pass_time(self, stop, manner)) {
      return false;
    }
    if (satisfied()) {
      return true;
    }
  }
}

bool executor::attend(seat& self, const flag& stop) noexcept {
  return poll_for_work(self, stop, idling::may_block);
}

bool executor::pass_time(seat& self, const flag& stop, idling manner) noexcept {
  const duration now = driver_.now();
  if (tick(self, now) || std::exchange(self.progressed, false)) {
    self.idle_since = now;
  }
  if (self.busy() || stop.load() || (threaded_ && steal(self, now))) {
    return true;
  }
  if (manner == idling::never_block) {
    return false;
  }
  const duration idle = now - self.idle_since;
  if (idle > awake_time && begin_sleep()) {
    if (const duration limit = arm(self, stop, idle); limit > duration::zero()) {
      sleep(self, limit);
    }
    end_sleep(self);
    if (threaded_ && !self.busy()) {
      look_twice(self);
    }
  } else if (manner == idling::may_step_aside && awake_callers_.load(relaxed) > 1) {
    return idle < caller_spin_time;
  } else if (self.crowded != 0 || idle > spin_time) {
    note_yield(self, give_way());
  }
  return true;
}

bool executor::give_way() noexcept {
  const duration before = driver_.now();
  std::this_thread::yield();
  return driver_.now() - before > crowded_yield;
}

// The kernel often returns from a yield at once although others wait, so one such proves nothing.
void executor::note_yield(seat& self, bool ran_another) noexcept {
  self.crowded = ran_another ? 16 : std::max(self.crowded, 1U) - 1;
}

void executor::work(seat& self, const flag& stop, idling manner) noexcept {
  while (!stop.load(std::memory_order_acquire)) {
    if (self.busy()) {
      run_turn(self);
    } else if (threaded_) {
      find_work(self, stop);
    } else if (!poll_for_work(self, stop, manner)) {
      return;
    }
  }
}

guest::advice executor::work_for_guest(const flag& interrupt) noexcept {
  const duration start = first_.last_tick;
  while (!interrupt.load(std::memory_order_acquire) && first_.last_tick - start < guest_slice) {
    if (first_.busy()) {
      run_turn(first_);
      continue;
    }
    if (poll_for_work(first_, interrupt, idling::never_block)) {
      continue;
    }
    const duration idle = first_.last_tick - first_.idle_since;
    if (idle > awake_time && begin_sleep()) {
      if (const duration limit = arm(first_, interrupt, idle); limit > duration::zero()) {
        note_sleep(first_);
        return {limit, driver_.descriptor()};
      }
      end_sleep(first_);
    } else if (first_.crowded != 0 || idle > spin_time) {
      note_yield(first_, give_way());
    }
    break;
  }
  return {};
}

bool executor::take_inbox(seat& self) noexcept {
  if (inbox_taken_.exchange(true)) {
    return false;
  }
  const std::lock_guard lock(mutex_);
  inbox_filled_.store(false, std::memory_order_release);
  while (job* const item = inbox_.pop()) {
    taken_.push(*item);
  }
  self.schedule(inbox_runner_);
  return true;
}

void executor::run_inbox(job&, worker& here) noexcept {
  executor& self = here.owner();
  here.in_inbox_ = true;
  while (job* const item = self.taken_.pop()) {
    here.more_in_inbox_ = !self.taken_.empty();
    item->run(*item, here);
  }
  here.in_inbox_ = false;
  self.inbox_taken_.store(false, std::memory_order_release);
}

void executor::expire_timers(seat& self, duration now) noexcept {
  if (timers_.next_deadline() <= now) {
    timers_.expire(now, self);
  }
}

bool executor::tick(seat& self, duration now) noexcept {
  self.last_tick = now;
  expire_timers(self, now);
  if (inbox_filled_.load(relaxed)) {
    take_inbox(self);
  }
  const seat* const attendant = attendant_.load(relaxed);
  if (now - last_event_check_.load(relaxed) < event_check_interval ||
      (attendant != nullptr && attendant != &self)) {
    return false;
  }
  last_event_check_.store(now, relaxed);
  // Checking takes the wake-up that a sleeper may be about to get, so the two exclude each other.
  if (threaded_ && armed_.exchange(true)) {
    return false;
  }
  const bool news = driver_.check_events(self);
  armed_.store(false, std::memory_order_release);
  return news;
}

/// Returns false if a dismissed attendant has not got up yet, or another worker checks for events.
bool executor::begin_sleep() noexcept {
  if (armed_.exchange(true)) {
    return false;
  }
  asleep_.store(true);
  return true;
}

// Whoever changes one of these conditions looks at `asleep_` afterwards.
duration executor::arm(seat& self, const flag& stop, duration idle) noexcept {
  duration limit = driver_.arm(self, idle);
  if (const duration deadline = timers_.next_deadline(); deadline != duration::max()) {
    limit = std::min(limit, deadline - driver_.now());
  }
  if (threaded_) {
    limit = std::min(limit, attendant_.load() == &self ? watch_interval(self, idle) : 0ns);
  }
  return self.busy() || inbox_filled_.load() || stop.load() ? 0ns : limit;
}

void executor::end_sleep(seat& self) noexcept {
  asleep_.store(false);
  driver_.disarm(self);
  self.progressed |= driver_.check_events(self);
  armed_.store(false);
}

}  // namespace cofab::detail
