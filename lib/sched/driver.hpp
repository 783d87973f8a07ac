#pragma once

#include <cofab/detail/worker.hpp>

#include <chrono>

namespace cofab::detail {

/// An executor's whole view of the outside world: communication and the clock.
/// Several workers may call it at once.
class driver {
 public:
  static constexpr std::chrono::nanoseconds for_ever = std::chrono::nanoseconds::max();

  virtual ~driver() = default;

  /// Transmits what was held back for company.
  virtual void flush(worker& here) noexcept = 0;

  /// Takes in what has arrived and moves transfers on. Returns whether anything happened.
  /// `waiting` says that no task is ready, so it should return at the first news.
  virtual bool poll(worker& here, bool waiting) noexcept = 0;

  /// Serves the rare events that cost a system call to look for.
  virtual bool check_events(worker& here) noexcept = 0;

  /// Prepares to sleep on `descriptor()`, and says for how long at most, given the time that has
  /// already passed without news. `disarm` follows in every case.
  virtual std::chrono::nanoseconds arm(worker& here, std::chrono::nanoseconds idle) noexcept = 0;
  virtual void disarm(worker& here) noexcept = 0;
  [[nodiscard]] virtual int descriptor() const noexcept = 0;

  /// Makes `descriptor()` readable. Any thread may call this.
  virtual void wake() noexcept = 0;

  /// Time since some fixed moment. Any thread may call this.
  [[nodiscard]] std::chrono::nanoseconds now() const noexcept {
    return clock_ != nullptr ? *clock_ : std::chrono::steady_clock::now().time_since_epoch();
  }

  /// If so, the executor starts no threads, whatever its number of workers: a `stepper` drives it.
  [[nodiscard]] bool has_virtual_time() const noexcept { return clock_ != nullptr; }

 protected:
  explicit driver(const std::chrono::nanoseconds* virtual_clock = nullptr) noexcept
      : clock_(virtual_clock) {}

 private:
  const std::chrono::nanoseconds* clock_;
};

}  // namespace cofab::detail
