#pragma once

#include "core/runtime_parts.hpp"
#include "sched/stepper.hpp"
#include "sim/node.hpp"

namespace cofab::detail::sim {

/// One simulated rank: a real runtime on a `node`, and the application's task.
class process final : stepper, waiter, job {
 public:
  process(std::shared_ptr<runtime_parts> parts, const simulated_application& app);

  /// The one that is taking a step on this thread, or null.
  static process* running() noexcept;

  /// Takes a step, and has the cluster rouse it for the next. Returns whether it had any news.
  bool advance();

  /// Makes the running task the last thing that this rank does for `length`.
  void hold(duration length) noexcept;

  void crash();
  [[nodiscard]] bool alive() const noexcept { return !node_.stopped(); }
  [[nodiscard]] simulated_rank outcome() const;

  /// What it is waiting for.
  rank_state state();

  /// Once all ranks have stopped: cancels the task. Returns false if it will not end.
  bool unwind();

 private:
  std::size_t choose(std::size_t count) noexcept override;
  duration step_as_running() noexcept;
  task<> live(const simulated_application& app);
  static void start_life(job& base, worker& here) noexcept;
  static void on_life_ended(waiter& base, worker& here, const operation_base*) noexcept;

  std::shared_ptr<runtime_parts> parts_;
  node& node_;
  cluster& site_;
  /// How long a step takes on this rank.
  duration pace_;
  std::uint64_t steps_without_news_ = 0;
  duration last_news_{};
  duration busy_until_{};

  simulated_rank outcome_;
  task<> life_;
  bool started_ = false;
  bool leaving_ = false;
  bool ended_ = false;
};

}  // namespace cofab::detail::sim
