#pragma once

#include <cofab/detail/join.hpp>

#include <atomic>

namespace cofab::detail {

class background;

/// A job or waiter that leads back to the `background` it is part of.
template <class Base>
struct part_of_background : Base {
  background* whole;
};

using background_job = part_of_background<job>;
using background_waiter = part_of_background<waiter>;

/// Runs one operation that no task awaits. Any thread may launch or cancel it.
class background : protected join {
 public:
  background(const background&) = delete;
  background& operator=(const background&) = delete;

  void launch() noexcept { dispatch(owner_, launcher_); }

  /// The first step of cancelling, which is safe under a lock. If it returns true, the operation
  /// stays unfinished until `send_cancellation`.
  [[nodiscard]] bool reserve_cancellation() noexcept;
  void send_cancellation() noexcept { dispatch(owner_, canceller_); }

  void request_cancellation() noexcept {
    if (reserve_cancellation()) {
      send_cancellation();
    }
  }

 protected:
  explicit background(executor& owner) noexcept;
  virtual ~background() = default;

  virtual void on_cancel(worker& here) noexcept { cancel(here); }

  /// Called once, as a `waiter` is. Nothing touches the operation afterwards.
  virtual void on_finished(worker& here) noexcept = 0;

 private:
  static constexpr unsigned running_bit = 1;
  static constexpr unsigned cancelling_bit = 2;
  static constexpr unsigned cancelled_bit = 4;

  void let_go(worker& here, unsigned bit) noexcept;

  executor& owner_;
  std::atomic<unsigned> holds_ = running_bit;
  background_job launcher_;
  background_job canceller_;
  background_waiter listener_;
};

}  // namespace cofab::detail
