#pragma once

#include <cofab/detail/block_cache.hpp>
#include <cofab/detail/foreign.hpp>
#include <cofab/detail/strand.hpp>
#include <cofab/error.hpp>

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace cofab {

template <class T>
class task;

namespace detail {

[[noreturn]] void throw_cancelled();
[[noreturn]] void throw_spent_task();

/// `Op` is a reference, except for the wrapper of a foreign awaitable.
template <class Op>
struct operation_awaiter {
  // Inline, so that an operation that finishes at once is not written out and read back first.
  [[gnu::always_inline]] bool await_ready() noexcept {
    // The compiler knows both, but forgets them at the atomic load.
    auto& awaited = op;
    strand& own_line = line;
    if (own_line.cancelled()) [[unlikely]] {
      refused = true;
      return true;
    }
    return own_line.await(awaited);
  }

  void await_suspend(std::coroutine_handle<>) noexcept {}

  result_of<Op> await_resume() {
    if (refused) [[unlikely]] {
      throw_cancelled();
    }
    return op.take();
  }

  Op op;
  strand& line;
  bool refused = false;
};

class promise_base : public block_allocated {
 public:
  std::suspend_always initial_suspend() noexcept { return {}; }

  std::suspend_always final_suspend() noexcept {
    if (caller_) {
      line_->transfer(caller_);
    } else {
      line_->finish(exception_ != nullptr);
    }
    return {};
  }

  void unhandled_exception() noexcept { exception_ = std::current_exception(); }

  template <class T>
  auto await_transform(task<T>& callee) noexcept {
    return typename task<T>::call{callee, *line_};
  }

  template <class T>
  auto await_transform(task<T>&& callee) noexcept {
    return await_transform(callee);
  }

  template <awaitable T>
  auto await_transform(T&& op) noexcept {
    if constexpr (operation<T>) {
      return operation_awaiter<T&>{op, *line_};
    } else {
      return operation_awaiter<foreign_op<T&&>>{foreign_op<T&&>(std::forward<T>(op)), *line_};
    }
  }

 protected:
  void throw_if_failed() const {
    if (exception_) [[unlikely]] {
      std::rethrow_exception(exception_);
    }
  }

 private:
  template <class>
  friend class cofab::task;

  strand* line_ = nullptr;
  std::coroutine_handle<> caller_;
  std::exception_ptr exception_;
  strand own_line_;  // Used when a combinator starts the task, rather than a plain co_await.
};

template <class T>
class promise : public promise_base {
 public:
  // User-provided, so that the frame is not zeroed first.
  promise() noexcept {}

  task<T> get_return_object(
      std::source_location origin = std::source_location::current()) noexcept {
    return task<T>(*this, origin);
  }

  template <std::convertible_to<T> Value = T>
  void return_value(Value&& value) {
    value_.emplace(std::forward<Value>(value));
  }

  T take() {
    throw_if_failed();
    return std::move(*value_);
  }

 private:
  std::optional<T> value_;
};

template <>
class promise<void> : public promise_base {
 public:
  promise() noexcept {}

  task<void> get_return_object(
      std::source_location origin = std::source_location::current()) noexcept;
  void return_void() noexcept {}
  void take() const { throw_if_failed(); }
};

}  // namespace detail

/// A coroutine that starts when it is awaited, and can be awaited once. Its result or exception
/// goes to the awaiter.
///
/// Cancelling a task fails the wait that it is in, and each later one, with `errc::cancelled`.
template <class T = void>
class [[nodiscard("a task does nothing until it is awaited")]] task
    : public detail::operation_base {
  static_assert(!std::is_reference_v<T>, "a task returns a value: use a pointer or std::ref");

 public:
  using promise_type = detail::promise<T>;
  using value_type = T;

  task() = default;
  task(task&& other) noexcept : frame_(std::exchange(other.frame_, {})), ordered_(other.ordered_) {}

  task& operator=(task&& other) noexcept {
    task(std::move(other)).swap(*this);
    return *this;
  }

  ~task() {
    if (frame_) {
      frame_.destroy();
    }
  }

  void swap(task& other) noexcept {
    std::swap(frame_, other.frame_);
    std::swap(running_, other.running_);
    std::swap(ordered_, other.ordered_);
  }

  // The rest is the operation protocol, for the library's use.

  bool start(detail::waiter& parent, detail::worker& here) noexcept {
    if (!claim()) [[unlikely]] {
      return true;
    }
    return own_line().start(frame_, *this, parent, here);
  }

  bool fork(detail::waiter& parent, detail::worker& here) noexcept {
    if (ordered_ || !claim()) {
      return false;
    }
    own_line().fork(frame_, *this, parent, here);
    return true;
  }

  /// Makes it start in argument order, as an operation does, however many workers there are.
  task in_order() && noexcept {
    ordered_ = true;
    return std::move(*this);
  }

  void cancel(detail::worker& here) noexcept {
    if (running_) {
      frame_.promise().own_line_.cancel(here);
    }
  }

  /// Like `cancel`, for a caller that knows the task will be or was started by `start` or `fork`.
  void cancel_at_any_time(detail::worker& here) noexcept {
    if (frame_) {
      frame_.promise().own_line_.cancel(here);
    }
  }

  [[nodiscard]] bool failed() const noexcept {
    return !running_ || frame_.promise().exception_ != nullptr;
  }

  T take() {
    if (!running_ || !frame_.done()) [[unlikely]] {
      detail::throw_spent_task();
    }
    running_ = false;
    return frame_.promise().take();
  }

 private:
  friend promise_type;
  friend detail::promise_base;

  /// A plain `co_await`: the callee joins the caller's strand.
  struct call {
    bool await_ready() noexcept { return !callee.claim(); }

    void await_suspend(std::coroutine_handle<> caller) noexcept {
      callee.frame_.promise().line_ = &line;
      callee.frame_.promise().caller_ = caller;
      line.transfer(callee.frame_);
    }

    T await_resume() { return callee.take(); }

    task& callee;
    detail::strand& line;
  };

  task(promise_type& promise, std::source_location origin) noexcept
      : frame_(std::coroutine_handle<promise_type>::from_promise(promise)) {
    promise.own_line_.origin = origin;
  }

  detail::strand& own_line() noexcept {
    return *(frame_.promise().line_ = &frame_.promise().own_line_);
  }

  bool claim() noexcept {
    if (!frame_ || frame_.promise().line_ != nullptr) [[unlikely]] {
      return false;
    }
    running_ = true;
    return true;
  }

  std::coroutine_handle<promise_type> frame_;
  bool running_ = false;  // Started, and its result not yet taken.
  bool ordered_ = false;
};

inline task<void> detail::promise<void>::get_return_object(std::source_location origin) noexcept {
  return task<void>(*this, origin);
}

}  // namespace cofab
