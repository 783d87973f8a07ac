#pragma once

#include <cofab/detail/operation.hpp>
#include <cofab/detail/wait_site.hpp>

#include <chrono>
#include <cstdint>

namespace cofab {
namespace detail {

using duration = std::chrono::nanoseconds;

/// The longest wait. It stands for one that never ends.
inline constexpr duration century = std::chrono::hours(24 * 365 * 100);

/// Rounds up, and saturates, so that `hours::max()` means for ever and not the past.
template <class Rep, class Period>
constexpr duration to_duration(std::chrono::duration<Rep, Period> span) noexcept {
  if (!(span > span.zero())) {
    return duration::zero();
  }
  return std::chrono::duration<double>(span) >= century ? century
                                                        : std::chrono::ceil<duration>(span);
}

class timer_queue;

class [[nodiscard("sleep_for does nothing until it is awaited")]] sleep_op : public operation_base {
 public:
  sleep_op(duration length, wait_site site) noexcept : length_(length), site_(site) {}

  bool start(waiter& parent, worker& here) noexcept;
  void cancel(worker& here) noexcept;
  [[nodiscard]] bool failed() const noexcept { return cancelled_; }
  void take() const;

 private:
  friend timer_queue;

  duration length_;
  wait_site site_;
  duration deadline_{};
  std::uint64_t ticket_ = 0;
  waiter* parent_ = nullptr;
  bool cancelled_ = false;
};

struct [[nodiscard("yield does nothing until it is awaited")]] yield_op : operation_base {
  // A strand that is notified before it has suspended goes to the back of the queue.
  static bool start(waiter& parent, worker& here) noexcept {
    parent.notify(here);
    return false;
  }

  static void cancel(worker&) noexcept {}
  static bool failed() noexcept { return false; }
  static void take() noexcept {}
};

}  // namespace detail

/// Suspends the task for at least `length`. Cancelling ends it at once with `errc::cancelled`.
template <class Rep, class Period>
detail::sleep_op sleep_for(std::chrono::duration<Rep, Period> length,
                           std::source_location where = std::source_location::current()) noexcept {
  return {detail::to_duration(length), {"sleep_for", where}};
}

/// Lets other tasks run, transmits what is waiting, and polls. Call it now and then in a long
/// computation: with one worker, transfers may stall without it.
inline detail::yield_op yield() noexcept { return {}; }

}  // namespace cofab
