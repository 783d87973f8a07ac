#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <random>

namespace cofab::fabric::ofi {

/// The waits between resends. Each is drawn from a range that doubles, so that senders which were
/// refused together do not come back together.
class backoff {
 public:
  using duration = std::chrono::nanoseconds;

  backoff(duration least, duration most, std::seed_seq seed)
      : most_(std::min(most, longest)), least_(std::min(least, most_)), random_(seed) {}

  duration next() noexcept {
    ceiling_ = std::min(2 * ceiling_, most_);
    const duration floor = std::max(least_, ceiling_ / 2);
    return duration(std::uniform_int_distribution(floor.count(), ceiling_.count())(random_));
  }

  /// Something got through.
  void reset() noexcept { ceiling_ = least_; }

 private:
  /// Far from overflow, whether doubled or added to a clock.
  static constexpr duration longest = std::chrono::years(1);

  duration most_;
  duration least_;
  duration ceiling_ = least_;
  std::minstd_rand random_;
};

}  // namespace cofab::fabric::ofi
