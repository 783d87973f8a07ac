#pragma once

#include "sched/cpu.hpp"

#include <algorithm>

namespace cofab::detail {

/// Learns when to look at a cache line that another core is about to write. Looking too early takes
/// the line away from that core, and then it must cross between the two twice more.
class look_timer {
 public:
  /// The other core answers in the line that we wrote.
  static constexpr look_timer for_echo() noexcept { return {2, 4, 1024, 8}; }

  /// It answers in another line.
  static constexpr look_timer for_reply() noexcept { return {2, 32, 1024, 8}; }

  /// It writes at about the same time as we do.
  static constexpr look_timer for_crossing() noexcept { return {4, 24, 256, 2}; }

  /// We have written our part.
  void start() noexcept { looks_ = 0; }

  /// Holds back the first look after `start`.
  void before_look() noexcept {
    if (looks_ == 0) {
      spin_for(delay_ / 4);
    }
    looks_ += looks_ <= most_looks_ ? 1 : 0;
  }

  /// The delay creeps down, and steps up if the first look was just too early.
  void on_found() noexcept {
    if (looks_ == stopped) {
      return;
    }
    if (looks_ >= least_looks_ && looks_ <= most_looks_) {
      delay_ = std::min(delay_ + 64, 4 * longest_delay_);
    } else {
      delay_ -= std::min(delay_, creep_);
    }
    looks_ = stopped;
  }

 private:
  static constexpr unsigned stopped = ~0U;

  constexpr look_timer(unsigned least_looks, unsigned most_looks, unsigned longest_delay,
                       unsigned creep) noexcept
      : least_looks_(least_looks),
        most_looks_(most_looks),
        longest_delay_(longest_delay),
        creep_(creep) {}

  /// How many looks a near miss takes.
  unsigned least_looks_;
  unsigned most_looks_;
  unsigned longest_delay_;
  /// These two count quarters of a cycle.
  unsigned creep_;
  unsigned delay_ = 0;
  unsigned looks_ = stopped;
};

}  // namespace cofab::detail
