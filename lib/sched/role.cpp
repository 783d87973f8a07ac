// Who acts as the first worker: callers of block_on, and guest event loops.

#include "sched/executor.hpp"

#include <cofab/detail/blocking_call.hpp>
#include <cofab/error.hpp>

#include <algorithm>

namespace cofab::detail {
namespace {

using namespace std::chrono_literals;

/// Sleeping costs the role's holder a system call, so a caller first yields this often.
constexpr unsigned yields_before_sleep = 64;

/// A guest's loop can stop at any time, so nobody relies on it for longer than this.
constexpr duration guest_trust = 10ms;

struct blocked_thread final : executor::caller, waiter {
  using starter = bool (*)(void*, waiter&, worker&) noexcept;

  blocked_thread(void* operation, starter start) noexcept
      : caller(&begin), waiter{&end}, op(operation), start_op(start) {}

  static void begin(job& base, worker& here) noexcept {
    auto& self = static_cast<blocked_thread&>(base);
    if (self.start_op(self.op, self, here)) {
      self.notify(here);
    }
  }

  static void end(waiter& base, worker& here, const operation_base*) noexcept {
    here.owner().finish(static_cast<blocked_thread&>(base), here);
  }

  void* op;
  starter start_op;
};

}  // namespace

void run_to_completion(executor& owner, void* op, blocked_thread::starter start) {
  if (current_worker() != nullptr) {
    throw_error(errc::invalid_argument, "block_on was called inside a task: use co_await there");
  }
  blocked_thread self(op, start);
  owner.run(self);
}

void executor::run(caller& self) noexcept {
  ++awake_callers_;
  bool holding = take_role(self);
  // This thread may have posted something earlier, which must start first.
  if (holding && !inbox_filled_.load() && !inbox_taken_.load()) {
    first_.schedule(self);
  } else {
    post(self);
  }
  for (unsigned yields = 0; holding || !self.done.load();) {
    if (holding) {
      work(first_, self.done, idling::may_step_aside);
      release_role();
      yields = 0;
    }
    if (self.done.load()) {
      break;
    }
    // With the role free meanwhile, another caller on this core can do its own work.
    const bool ran_another = give_way();
    if (++yields % yields_before_sleep == 0) {
      wait_for_role(self);
    }
    holding = !self.done.load() && take_role(self);
    if (holding) {
      note_yield(first_, ran_another);
    }
  }
  --awake_callers_;
  offer_role();
}

// The caller may be gone as soon as it is done, so it is only compared after that.
void executor::finish(caller& waiting, worker& here) noexcept {
  const candidate* const who = &waiting;
  waiting.done.store(true);
  if (role_holder_.load() == who) {
    if (&here != &first_) {
      interrupt(first_);
    }
  } else if (candidate_count_.load() != 0) {
    const std::lock_guard lock(mutex_);
    if (const auto found = std::ranges::find(candidates_, who); found != candidates_.end()) {
      (*found)->rouse();
    }
  }
}

bool executor::take_role(const candidate& taker) noexcept {
  const candidate* nobody = nullptr;
  if (!role_holder_.compare_exchange_strong(nobody, &taker)) {
    return false;
  }
  act_as(&first_);
  if (threaded_) {
    begin_working(first_);
  } else if (std::exchange(armed_by_guest_, false)) {
    end_sleep(first_);
    const std::lock_guard lock(mutex_);
    if (guest* const displaced = std::exchange(sleeping_guest_, nullptr);
        displaced && displaced != &taker) {
      displaced->rouse();
    }
  }
  return true;
}

void executor::release_role() noexcept {
  act_as(nullptr);
  first_.working.store(false, std::memory_order_release);
  role_holder_.store(nullptr);
}

void executor::wait_for_role(caller& self) noexcept {
  ++callers_asleep_;
  --awake_callers_;
  std::unique_lock lock(mutex_);
  enlist(self);
  // Other workers do not need a caller to take the role.
  if (!self.done.load() && (threaded_ || role_holder_.load() != nullptr)) {
    if (has_had_guests_.load()) {
      self.roused.wait_for(lock, guest_trust);
    } else {
      self.roused.wait(lock);
    }
  }
  delist(self);
  ++awake_callers_;
  --callers_asleep_;
}

/// Called by one who will not take the role again.
void executor::offer_role() noexcept {
  if (!threaded_ && candidate_count_.load() != 0 && role_holder_.load() == nullptr) {
    const std::lock_guard lock(mutex_);
    if (!candidates_.empty()) {
      candidates_.front()->rouse();
    }
  }
}

void executor::enlist(candidate& waiting) noexcept {
  candidates_.push_back(&waiting);
  ++candidate_count_;
}

void executor::delist(candidate& waiting) noexcept {
  candidate_count_ -= std::erase(candidates_, &waiting);
}

guest::advice executor::host(guest& visitor, const flag& interrupt) noexcept {
  has_had_guests_.store(true, std::memory_order_relaxed);
  // Two guests that each took over from the other would never sleep.
  bool defer = false;
  if (std::exchange(visitor.listed_, false)) {
    const std::lock_guard lock(mutex_);
    delist(visitor);
    defer = sleeping_guest_ != nullptr && sleeping_guest_ != &visitor &&
            driver_.now() < visitor.takeover_time_;
  }
  if (defer || current_worker() != nullptr || !take_role(visitor)) {
    const std::lock_guard lock(mutex_);
    enlist(visitor);
    visitor.listed_ = true;
    visitor.takeover_time_ = driver_.now() + guest_trust;
    return {defer || role_holder_.load() != nullptr ? guest_trust : 0ns};
  }
  const guest::advice advice = work_for_guest(interrupt);
  if (advice.descriptor >= 0) {
    const std::lock_guard lock(mutex_);
    armed_by_guest_ = visitor.listed_ = true;
    sleeping_guest_ = &visitor;
    visitor.takeover_time_ = duration::max();
  }
  release_role();
  return advice;
}

void executor::see_off(guest& visitor) noexcept {
  if (std::exchange(visitor.listed_, false)) {
    const std::lock_guard lock(mutex_);
    delist(visitor);
    sleeping_guest_ = sleeping_guest_ == &visitor ? nullptr : sleeping_guest_;
  }
  offer_role();
}

bool guest::is_needed(executor& host) noexcept {
  host.serves_loop_.store(true, std::memory_order_relaxed);
  return !host.threaded_;
}

guest::advice guest::work(executor& host, const std::atomic<bool>& interrupt) noexcept {
  return host.host(*this, interrupt);
}

void guest::retire(executor& host) noexcept { host.see_off(*this); }

}  // namespace cofab::detail
