#pragma once

#include "sched/executor.hpp"

namespace cofab::detail {

/// Drives an executor one turn at a time, on the calling thread, and never waits.
class stepper {
 public:
  explicit stepper(executor& stepped) noexcept : executor_(stepped) {}

  /// Polls and runs a turn. Returns how long it can rest unless the driver has news.
  duration step() noexcept;

  /// Makes the running job the last of this step. Nothing is transmitted after it.
  void halt() noexcept { halted_ = true; }

  /// Calls `act(worker&)` as the worker, between steps.
  template <class Action>
  void as_worker(Action act) {
    act_as(&executor_.first_);
    act(executor_.first_);
    act_as(nullptr);
  }

 protected:
  ~stepper() = default;

  /// Which of the first `count` jobs runs next. It is asked only if there are several workers.
  virtual std::size_t choose(std::size_t count) noexcept = 0;

 private:
  duration step_as(worker& self) noexcept;
  void run_turn(worker& self) noexcept;

  executor& executor_;
  bool armed_ = false;
  bool halted_ = false;
};

}  // namespace cofab::detail
