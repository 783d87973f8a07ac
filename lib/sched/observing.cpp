// What the executor tells of itself, for reports and the trace.

#include "sched/executor.hpp"

#include <algorithm>

namespace cofab::detail {

void executor::trace_to(tracer& timeline) noexcept {
  for (const auto& each : seats_) {
    each->tracer_.store(&timeline, std::memory_order_release);
  }
  if (!threaded_) {
    first_.watchful_ = true;
  }
}

std::size_t executor::number_of(const worker& one) const noexcept {
  const auto found =
      std::ranges::find_if(seats_, [&](const auto& each) { return each.get() == &one; });
  return static_cast<std::size_t>(found - seats_.begin());
}

void executor::add_wait(remote_completion& wait) noexcept {
  wait.since_ = clock_.stamp_from_outside();
  const spin_guard guard(waits_lock_);
  waits_.push_back(wait);
}

void executor::remove_wait(remote_completion& wait) noexcept {
  const spin_guard guard(waits_lock_);
  unlink(wait);
}

void executor::note_sleep(const seat& self) noexcept {
  sleeps_.fetch_add(1, std::memory_order_relaxed);
  if (tracer* const timeline = self.tracing()) [[unlikely]] {
    timeline->flush(self);
  }
}

void executor::sleep(seat& self, duration limit) noexcept {
  tracer* const timeline = self.tracing();
  if (timeline != nullptr) [[unlikely]] {
    timeline->record(self, {trace_event::shape::enter, "worker", "asleep"});
  }
  note_sleep(self);
  sleeper_.sleep(driver_.descriptor(), limit);
  if (timeline != nullptr) [[unlikely]] {
    timeline->record(self, {trace_event::shape::leave});
  }
}

executor::overview executor::look_around(const worker& here) {
  overview seen{.threads = seats_.size() - 1,
                .callers = callers_asleep_.load() + awake_callers_.load(),
                .serves_loop = serves_loop_.load(),
                .has_work = inbox_filled_.load(),
                .steals = steals_.load(),
                .sleeps = sleeps_.load()};
  for (const auto& each : seats_) {
    seen.has_work |= each->busy() || (each.get() != &here && each->working.load());
  }
  return seen;
}

std::vector<local_wait> executor::local_waits(duration now) {
  std::vector<local_wait> all = timers_.waits(now);
  const spin_guard guard(waits_lock_);
  for (const remote_completion& each : waits_) {
    all.push_back({each.site_, clock_.age_of(each.since_)});
  }
  return all;
}

}  // namespace cofab::detail
