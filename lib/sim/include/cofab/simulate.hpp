#pragma once

#include <cofab/report.hpp>
#include <cofab/runtime.hpp>
#include <cofab/sleep.hpp>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace cofab {

/// What `simulate` runs. All times are virtual, and count from the start of the job.
struct simulation {
  using duration = std::chrono::nanoseconds;

  /// A rank is killed, unless it has ended by then.
  struct crash {
    /// Without one, the seed chooses.
    std::optional<int> rank{};
    /// The seed chooses a moment from `at` to `at + within`.
    duration at{};
    duration within{};
  };

  /// Nothing passes between `ranks` and the others. Each side loses the other after `peer_timeout`.
  struct partition {
    std::vector<int> ranks;
    /// As in a crash.
    duration at{};
    duration within{};
    duration lasting = duration::max();
  };

  /// From 1 to 4096.
  int ranks = 2;
  /// Fixes all else that can vary: hosts, delays, RNR, and the order of tasks.
  std::uint64_t seed = 0;
  /// With more than one, ready tasks run in any order.
  int workers = 1;
  /// With 0, the seed chooses. Ranks that a partition separates are never on one host.
  int ranks_per_host = 0;
  duration peer_timeout = std::chrono::seconds(30);
  /// As `options.rnr.deadline`.
  std::optional<duration> rnr_deadline{};
  /// The run is given up at this time.
  duration time_limit = duration::max();
  std::vector<crash> crashes{};
  std::vector<partition> partitions{};
};

/// What became of one simulated rank.
struct simulated_rank {
  enum class ending { returned, threw, crashed, unfinished };

  ending end = ending::unfinished;
  /// What `run` would have returned.
  int status = 1;
  /// The text of what it threw.
  std::string error{};
  std::size_t connections = 0;
  std::uint64_t frames_sent = 0;
};

/// What `simulate` found. It is true if every rank that did not crash returned 0.
struct [[nodiscard]] simulation_result {
  enum class ending {
    finished,
    deadlock,  // Ranks wait, and nothing can wake any of them.
    livelock,  // Without a time limit: many millions of turns have passed without a message.
    time_limit,
  };

  explicit operator bool() const noexcept;

  /// For people: the seed, and all that went wrong.
  [[nodiscard]] std::string text() const;

  std::uint64_t seed = 0;
  ending end = ending::finished;
  std::vector<simulated_rank> ranks{};
  /// Unless the run has finished: what the ranks were waiting for.
  std::optional<job_report> report{};
  std::chrono::nanoseconds elapsed{};
  /// A hash of what happened when. A replay has the same.
  std::uint64_t fingerprint = 0;
};

namespace detail {

using simulated_application = std::function<task<int>(comm)>;

simulation_result simulate(const simulated_application& app, const simulation& plan);
task<int> as_status(task<> app);
task<> stay_busy(duration length);

}  // namespace detail

/// Runs `app(world)` as each rank of a job, on this thread and in virtual time. The same plan gives
/// the same run. Throws `invalid_argument` for a bad plan, or inside a task.
///
/// A rank that crashes or is stuck stops where it is. Once the result is settled its task is
/// cancelled, so that its destructors run.
template <detail::application_function App>
simulation_result simulate(App&& app, const simulation& plan = {}) {
  return detail::simulate(
      [&app](const comm& world) {
        if constexpr (std::same_as<std::invoke_result_t<App&, comm>, task<>>) {
          return detail::as_status(app(world));
        } else {
          return app(world);
        }
      },
      plan);
}

/// Stands for a computation: it holds the worker for `length`, without polling. Under `simulate`
/// that time is virtual, and otherwise the thread sleeps.
template <class Rep, class Period>
task<> busy_for(std::chrono::duration<Rep, Period> length) {
  return detail::stay_busy(detail::to_duration(length));
}

}  // namespace cofab
