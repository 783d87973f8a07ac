#pragma once

#include <cofab/sleep.hpp>

#include <array>
#include <atomic>
#include <cstdint>

namespace cofab::detail {

/// Tells how long things have waited, although nothing reads the time when a wait begins. A wait
/// notes the last reading, in milliseconds, and the driver takes one whenever it checks for events.
/// Only `stamp_from_outside` may be called while another worker is in the driver.
class progress_clock {
 public:
  explicit progress_clock(duration now) noexcept
      : stamp_(stamp_for(now)), last_turn_(now), last_arrival_(now) {}

  [[nodiscard]] std::uint32_t stamp() const noexcept { return stamp_; }

  [[nodiscard]] std::uint32_t stamp_from_outside() noexcept {
    return std::atomic_ref(stamp_).load(std::memory_order_relaxed);
  }

  /// Takes a reading. The counts are of all the turns run and frames received so far.
  void read(duration now, unsigned turns, std::uint64_t frames) noexcept;

  /// The time from `since` to the last reading. It wraps after 49 days.
  [[nodiscard]] duration age_of(std::uint32_t since) const noexcept;

  [[nodiscard]] duration last_turn() const noexcept { return last_turn_; }
  [[nodiscard]] duration last_arrival() const noexcept { return last_arrival_; }

 private:
  /// A task ran for long without a reading. What it started is counted from the end of that.
  struct gap {
    std::uint32_t from = 0;
    std::uint32_t to = 0;
  };

  static std::uint32_t stamp_for(duration time) noexcept {
    return static_cast<std::uint32_t>(time / std::chrono::milliseconds(1));
  }

  std::uint32_t stamp_;
  unsigned turns_ = 0;
  std::uint64_t frames_ = 0;
  duration last_turn_;
  duration last_arrival_;
  std::array<gap, 64> gaps_{};
  std::size_t gaps_seen_ = 0;
};

}  // namespace cofab::detail
