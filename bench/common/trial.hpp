// The sample loop of one workload.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <ctime>
#include <deque>
#include <optional>
#include <stdexcept>
#include <string>

#include "board.hpp"
#include "payload.hpp"
#include "workloads.hpp"

namespace bench {

/// Every rank runs `while (trial.next()) { the pattern, trial.iterations() times }`.
/// Rank 0 holds the clock.
class trial {
 public:
  trial(const workload& work, std::chrono::milliseconds budget, board& shared)
      : work_(checked(work, shared.ranks())),
        budget_(std::max(budget, 3 * work.sample_time)),
        board_(shared),
        warm_up_(warm_up_time(work)) {
    for (int thread = 0; thread < work.threads; ++thread) {
      data_.emplace_back(work, shared.rank(), thread);
    }
  }

  const workload& work() const { return work_; }
  int rank() const { return board_.rank(); }
  std::size_t iterations() const { return iterations_; }
  payload& data(std::size_t thread = 0) { return data_[thread]; }

  /// For a pattern that runs for a time instead of `iterations()` times: what all threads did.
  void set_iterations(std::size_t done) { iterations_ = done; }

  /// For a pattern that keeps its preparation off the clock, which runs when a pass begins.
  void pause_clock() {
    if (resumed_) {
      elapsed_ += clock::now() - *resumed_;
      resumed_.reset();
    }
  }

  void resume_clock() { resumed_ = clock::now(); }

  /// Collective. Ends the pass under way, and starts another unless the budget is spent.
  [[nodiscard]] bool next() {
    const std::size_t wanted = iterations_ == 0 ? 1 : end_pass();
    iterations_ = board_.broadcast(0, wanted);
    if (iterations_ == 0) {
      return false;
    }
    begin_pass();
    return true;
  }

  /// On rank 0, one line per sample: `sample WORKLOAD FIGURE HOP_BEFORE HOP_AFTER`. Print it after
  /// the last trial, because output wakes the launcher, which takes a core from a rank.
  const std::string& report() const { return report_; }

 private:
  using seconds = std::chrono::duration<double>;

  static workload checked(const workload& work, int ranks) {
    if (work.ranks != ranks) {
      throw std::invalid_argument(std::string(work.name) + " needs " + std::to_string(work.ranks) +
                                  " ranks");
    }
    return work;
  }

  static seconds warm_up_time(const workload& work) {
    if (work.figure == metric::cpu_share) {
      return {};
    }
    // A pass that runs for a time has no iteration count to find, so one is enough.
    return work.kind == pattern::threaded_stream ? work.sample_time / 2 : 4 * work.sample_time;
  }

  double meet_and_time_hop() {
    board_.meet();
    return work_.follows_hop() ? board_.time_hop() : 0;
  }

  void begin_pass() {
    if (samples_ == 0) {
      deadline_ = clock::now() + budget_;
    }
    std::ranges::for_each(data_, &payload::begin_sample);
    hop_before_ = meet_and_time_hop();
    elapsed_ = {};
    cpu_before_ = std::clock();
    resume_clock();
  }

  /// Returns how many iterations the next pass should have, or zero to stop.
  std::size_t end_pass() {
    pause_clock();
    const seconds cpu{static_cast<double>(std::clock() - cpu_before_) / CLOCKS_PER_SEC};
    const double hop_after = meet_and_time_hop();
    if (!std::ranges::all_of(data_, [&](payload& each) { return each.end_sample(iterations_); })) {
      throw std::runtime_error(std::string(work_.name) + " delivered wrong data");
    }
    if (rank() != 0) {
      return 0;
    }
    // Early passes pay for pools and page faults; short ones only find the iteration count.
    if (warm_up_ > seconds{}) {
      warm_up_ -= elapsed_;
    } else if (elapsed_ >= work_.sample_time / 2) {
      record(figure(cpu), hop_after);
    }
    if (samples_ >= work_.least_samples && clock::now() >= deadline_) {
      return 0;
    }
    const double growth = std::min(work_.sample_time / elapsed_, 10.0);
    return static_cast<std::size_t>(std::ceil(static_cast<double>(iterations_) * growth));
  }

  double figure(seconds cpu) const {
    const auto messages = static_cast<double>(iterations_ * work_.messages_per_iteration());
    const double per_second = messages / elapsed_.count();
    switch (work_.figure) {
      case metric::latency:
        return 1e6 / per_second;
      case metric::round_time:
        return 1e6 * elapsed_.count() / static_cast<double>(iterations_);
      case metric::rate:
        return per_second / 1e6;
      case metric::bandwidth:
        return per_second * static_cast<double>(work_.bytes) / 1e9;
      case metric::step_time:
        return 1e9 / per_second;
      case metric::run_time:
        return 1e3 / per_second;
      case metric::cpu_share:
        return 100 * (cpu / elapsed_);
      case metric::wall_time:
        break;
    }
    throw std::logic_error("a program cannot time its own start and exit");
  }

  void record(double value, double hop_after) {
    ++samples_;
    report_ += "sample " + std::string(work_.name) + ' ' + std::to_string(value) + ' ' +
               std::to_string(hop_before_) + ' ' + std::to_string(hop_after) + '\n';
  }

  workload work_;
  std::chrono::milliseconds budget_;
  board& board_;
  std::deque<payload> data_;
  seconds warm_up_;
  std::size_t iterations_ = 0;
  clock::time_point deadline_;
  std::optional<clock::time_point> resumed_;
  seconds elapsed_{};
  std::clock_t cpu_before_ = 0;
  double hop_before_ = 0;
  std::size_t samples_ = 0;
  std::string report_;
};

}  // namespace bench
