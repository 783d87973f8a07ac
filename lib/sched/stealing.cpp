// What idle workers do when there are several: attend, scout, steal and park.

#include "sched/cpu.hpp"
#include "sched/executor.hpp"

#include <cofab/error.hpp>

#include <algorithm>

namespace cofab::detail {
namespace {

using namespace std::chrono_literals;
constexpr auto relaxed = std::memory_order_relaxed;

/// A job whose worker gets to it sooner than this is better left there.
constexpr duration steal_delay = 10us;
constexpr std::size_t largest_theft = 256;

// A watcher looks less often the longer it has found nothing.
constexpr duration shortest_watch = 50us;
constexpr duration longest_watch = 1ms;

duration watch_interval_after(duration idle) noexcept {
  return std::clamp(idle / 4, shortest_watch, longest_watch);
}

}  // namespace

void executor::start_threads() try {
  for (const auto& each : seats_) {
    each->sightings.resize(seats_.size());
    if (each.get() != &first_) {
      each->thread = std::thread([this, &self = *each] {
        act_as(&self);
        work(self, stopping_, idling::may_block);
      });
    }
  }
} catch (const std::system_error& cause) {
  throw error(errc::limit_exceeded, std::string("starting the workers: ") + cause.what());
}

void executor::stop_threads() noexcept {
  stopping_.store(true);
  for (const auto& each : seats_) {
    if (each->thread.joinable()) {
      interrupt(*each);
      each->thread.join();
    }
  }
}

/// Makes a worker look at its stop flag, wherever it sleeps.
void executor::interrupt(seat& sleeping) noexcept {
  const std::lock_guard lock(mutex_);
  sleeping.roused.notify_one();
  wake_sleeper();
}

void executor::find_work(seat& self, const flag& stop) noexcept {
  self.working.store(false, relaxed);
  while (!self.busy() && !stop.load(std::memory_order_acquire)) {
    replace_attendant(&self);
    if (attend(self, stop)) {
      seat* expected = &self;
      attendant_.compare_exchange_strong(expected, nullptr);
    } else {
      stand_back(self, stop);
    }
  }
  begin_working(self);
}

// From here on this worker may queue jobs or get stuck in one, so another must be watching.
void executor::begin_working(seat& self) noexcept {
  self.working.store(true);
  if (deep_sleep_.load() && deep_sleep_.exchange(false)) [[unlikely]] {
    wake_sleeper();
  }
  if (scout_wanted_.load()) [[unlikely]] {
    const std::lock_guard lock(mutex_);
    if (scout_wanted_.exchange(false)) {
      has_scout_ = parked_.back()->summoned = true;
      parked_.back()->roused.notify_one();
      parked_.pop_back();
    }
  }
}

void executor::replace_attendant(seat* next) noexcept {
  if (attendant_.exchange(next) != nullptr) {
    wake_sleeper();
  }
}

/// How long the attendant may sleep before it looks for jobs to steal.
duration executor::watch_interval(const seat& self, duration idle) noexcept {
  deep_sleep_.store(true);
  const bool quiet = std::ranges::none_of(seats_, [&](const auto& other) {
    return other.get() != &self && (other->working.load() || other->busy());
  });
  if (quiet) {
    return driver::for_ever;
  }
  deep_sleep_.store(false);
  return watch_interval_after(idle);
}

/// Returns when it has stolen a job, or should attend, or `stop` is set.
void executor::stand_back(seat& self, const flag& stop) noexcept {
  std::unique_lock lock(mutex_);
  const auto update_demand = [this] { scout_wanted_.store(!has_scout_ && !parked_.empty()); };
  while (!stop.load()) {
    if (std::exchange(self.summoned, false) || !has_scout_) {
      has_scout_ = true;
      update_demand();
      const bool needed = scout(self, stop, lock);
      has_scout_ = false;
      if (needed) {
        break;
      }
    }
    parked_.push_back(&self);
    update_demand();
    // An attendant that got up just now may have missed the demand.
    if (has_scout_ || asleep_.load()) {
      self.roused.wait(lock, [&] { return self.summoned || stop.load(); });
    }
    std::erase(parked_, &self);
  }
  if (std::exchange(self.summoned, false)) {
    has_scout_ = false;
  }
  update_demand();
}

/// Returns false if a sleeping attendant has taken over the watch.
bool executor::scout(seat& self, const flag& stop, std::unique_lock<std::mutex>& lock) noexcept {
  const duration start = driver_.now();
  for (duration now = start; !stop.load(); now = driver_.now()) {
    const unsigned turns_before = total_turns();
    self.roused.wait_for(lock, watch_interval_after(now - start));
    if (attendant_.load() != nullptr) {
      if (asleep_.load()) {
        return false;
      }
      continue;
    }
    lock.unlock();
    const bool needed = total_turns() == turns_before || look_twice(self);
    lock.lock();
    if (needed) {
      break;
    }
  }
  return true;
}

/// Steals, for one who has not been watching.
bool executor::look_twice(seat& self) noexcept {
  const duration start = driver_.now();
  if (steal(self, start)) {
    return true;
  }
  if (std::ranges::none_of(seats_, &seat::busy)) {
    return false;
  }
  spin_until([&] { return driver_.now() - start > steal_delay; });
  return steal(self, driver_.now());
}

/// Takes half the jobs of a worker that has been in one turn since it was seen `steal_delay` ago.
bool executor::steal(seat& self, duration now) noexcept {
  for (std::size_t i = 0; i < seats_.size(); ++i) {
    seat& victim = *seats_[i];
    sighting& seen = self.sightings[i];
    const unsigned turn = victim.turns.load(relaxed);
    if (&victim == &self || !victim.busy()) {
      seen = {};
    } else if (seen.time == duration::max() || seen.turn != turn) {
      seen = {turn, now};
    } else if (now - seen.time >= steal_delay) {
      for (std::size_t count = std::min((victim.ready_.size() + 1) / 2, largest_theft); count != 0;
           --count) {
        if (job* const item = victim.pop()) {
          self.schedule(*item);
          steals_.fetch_add(1, relaxed);
        }
      }
      if (self.busy()) {
        return true;
      }
    }
  }
  return false;
}

unsigned executor::total_turns() const noexcept {
  unsigned total = 0;
  for (const auto& each : seats_) {
    total += each->turns.load(relaxed);
  }
  return total;
}

}  // namespace cofab::detail
