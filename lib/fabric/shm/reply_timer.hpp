#pragma once

#include "sched/cpu.hpp"

#include <algorithm>

namespace cofab::fabric::shm {

/// Learns when a reply is due on the express line. Looking too early takes the line away from a
/// peer that is about to write it, and then it must cross between the cores twice more.
class reply_timer {
 public:
  /// Holds back the first look after a request.
  void before_look() noexcept {
    if (looks_++ == 0) {
      detail::spin_for(delay_);
    }
  }

  /// The delay creeps down, and steps up if the first look for the last reply was just too early.
  void on_request() noexcept {
    if (looks_ >= 2 && looks_ <= 4) {
      delay_ = std::min(delay_ + 16, longest_delay);
    } else {
      delay_ -= std::min(delay_, 2U);
    }
    looks_ = 0;
  }

 private:
  static constexpr unsigned longest_delay = 1024;

  unsigned delay_ = 0;
  unsigned looks_ = 0;
};

}  // namespace cofab::fabric::shm
