#pragma once

#include <cofab/detail/block_cache.hpp>
#include <cofab/detail/remote_completion.hpp>

#include <coroutine>
#include <exception>
#include <optional>

namespace cofab::detail {

template <class T>
concept has_awaiter = requires(T&& value) { value.await_ready(); } || requires(T&& value) {
  std::forward<T>(value).operator co_await();
} || requires(T&& value) { operator co_await(std::forward<T>(value)); };

template <has_awaiter T>
decltype(auto) awaiter_of(T&& value) {
  if constexpr (requires { std::forward<T>(value).operator co_await(); }) {
    return std::forward<T>(value).operator co_await();
  } else if constexpr (requires { operator co_await(std::forward<T>(value)); }) {
    return operator co_await(std::forward<T>(value));
  } else {
    return std::forward<T>(value);
  }
}

/// Another library's awaitable as an operation. Whichever thread resumes it, the task carries on
/// on a worker. It cannot be cancelled.
template <class Awaitable>
class foreign_op : public operation_base {
  using awaiter_type = decltype(awaiter_of(std::declval<Awaitable>()));
  using value_type = std::remove_cvref_t<decltype(std::declval<awaiter_type&>().await_resume())>;

 public:
  explicit foreign_op(Awaitable&& awaitable) : awaitable_(std::forward<Awaitable>(awaitable)) {}

  bool start(waiter& parent, worker& here) noexcept {
    completion_.expect(parent, here);
    drive();
    return false;
  }

  void cancel(worker&) noexcept {}
  [[nodiscard]] bool failed() const noexcept { return exception_ != nullptr; }

  value_type take() {
    if (exception_) {
      std::rethrow_exception(exception_);
    }
    if constexpr (!std::is_void_v<value_type>) {
      return std::move(*value_);
    }
  }

 private:
  struct detached {
    struct promise_type : block_allocated {
      detached get_return_object() noexcept { return {}; }
      std::suspend_never initial_suspend() noexcept { return {}; }
      std::suspend_never final_suspend() noexcept { return {}; }
      void return_void() noexcept {}
      void unhandled_exception() noexcept { std::terminate(); }
    };
  };

  static_assert(
      requires(std::coroutine_handle<typename detached::promise_type> waiting) {
        std::declval<awaiter_type&>().await_suspend(waiting);
      },
      "only its own library's coroutines can await this: for Asio, pass cofab::use_task as the "
      "token, to the operation or to co_spawn");

  detached drive() {
    try {
      auto&& awaiter = awaiter_of(std::forward<Awaitable>(awaitable_));
      if constexpr (std::is_void_v<value_type>) {
        co_await awaiter;
      } else {
        value_.emplace(co_await awaiter);
      }
    } catch (...) {
      exception_ = std::current_exception();
    }
    completion_.complete(exception_ ? this : nullptr);
  }

  Awaitable awaitable_;
  remote_completion completion_;
  std::optional<std::conditional_t<std::is_void_v<value_type>, std::monostate, value_type>> value_;
  std::exception_ptr exception_;
};

template <class T>
concept awaitable = operation<T> || has_awaiter<T>;

/// How a combinator holds its argument: a temporary is moved in, a named one is borrowed.
template <awaitable T>
using operand = std::conditional_t<operation<T>, T, foreign_op<T>>;

}  // namespace cofab::detail
