#include "sched/stepper.hpp"

#include <algorithm>

namespace cofab::detail {

duration stepper::step() noexcept {
  duration rest{};
  as_worker([&](worker& self) { rest = step_as(self); });
  return rest;
}

duration stepper::step_as(worker& self) noexcept {
  driver& outside = executor_.driver_;
  halted_ = false;
  if (std::exchange(armed_, false)) {
    outside.disarm(self);
  }
  executor_.expire_timers(executor_.first_, outside.now());
  bool news = outside.poll(self, !self.busy());
  news |= outside.check_events(self);
  if (self.busy()) {
    run_turn(self);
    return duration::zero();
  }
  self.flush();
  if (news || self.busy()) {
    return duration::zero();
  }
  armed_ = true;
  duration rest = outside.arm(self, duration::zero());
  if (const duration deadline = executor_.timers_.next_deadline(); deadline != duration::max()) {
    rest = std::min(rest, deadline - outside.now());
  }
  return self.busy() ? duration::zero() : rest;
}

void stepper::run_turn(worker& self) noexcept {
  constexpr std::size_t farthest_choice = 8;
  for (std::size_t count = self.ready_.size(); count != 0 && !halted_; --count) {
    if (self.threaded()) {
      for (std::size_t passed = choose(std::min(self.ready_.size(), farthest_choice)); passed != 0;
           --passed) {
        self.schedule(*self.pop());
      }
    }
    job& item = *self.pop();
    item.run(item, self);
  }
  if (!halted_) {
    self.flush();
  }
}

}  // namespace cofab::detail
