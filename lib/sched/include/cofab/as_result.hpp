#pragma once

#include <cofab/detail/foreign.hpp>
#include <cofab/result.hpp>

#include <atomic>

namespace cofab {
namespace detail {

template <class Op>
class [[nodiscard("as_result does nothing until it is awaited")]] result_op : public operation_base,
                                                                              waiter {
 public:
  template <class Argument>
  result_op(std::in_place_t, Argument&& inner)
      : waiter{&on_inner_finished}, inner_(std::forward<Argument>(inner)) {}
  result_op(result_op&& other) noexcept
      : result_op(std::in_place, std::forward<Op>(other.inner_)) {}

  bool start(waiter& parent, worker& here) noexcept {
    parent_ = &parent;
    batching = parent.batching;
    return inner_.start(*this, here);
  }

  bool fork(waiter& parent, worker& here) noexcept
    requires forkable<Op>
  {
    parent_ = &parent;
    return inner_.fork(*this, here);
  }

  void cancel(worker& here) noexcept {
    cancelled_.store(true, std::memory_order_relaxed);
    inner_.cancel(here);
  }

  [[nodiscard]] bool failed() const noexcept { return failed_; }

  result<result_of<Op>> take() {
    result<result_of<Op>> outcome = take_result(inner_);
    if (failed_ && outcome.error() == errc::cancelled) {
      std::rethrow_exception(outcome.exception());
    }
    return outcome;
  }

  /// For one that failed after it was cancelled, perhaps for a reason of its own.
  std::optional<result<result_of<Op>>> take_unless_cancelled() {
    result<result_of<Op>> outcome = take_result(inner_);
    if (outcome.error() == errc::cancelled) {
      return std::nullopt;
    }
    return outcome;
  }

 private:
  static void on_inner_finished(waiter& base, worker& here, const operation_base* failed) noexcept {
    auto& self = static_cast<result_op&>(base);
    self.failed_ = failed != nullptr && self.cancelled_.load(std::memory_order_relaxed);
    self.parent_->notify(here, self.failed_ ? &self : nullptr);
  }

  Op inner_;
  waiter* parent_ = nullptr;
  std::atomic<bool> cancelled_ = false;
  bool failed_ = false;
};

}  // namespace detail

/// Awaits `awaitable` and yields a `result` instead of throwing. Only the cancellation of the
/// awaiting task itself still throws, so that a loop which retries cannot outlive it.
template <detail::awaitable Awaitable>
auto as_result(Awaitable&& awaitable) {
  return detail::result_op<detail::operand<Awaitable>>(std::in_place,
                                                       std::forward<Awaitable>(awaitable));
}

}  // namespace cofab
