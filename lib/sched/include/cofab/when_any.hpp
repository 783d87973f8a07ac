#pragma once

#include <cofab/sleep.hpp>
#include <cofab/when_all.hpp>

#include <optional>

namespace cofab {
namespace detail {

template <class... Ops>
class [[nodiscard("when_any does nothing until it is awaited")]] any_op final
    : public tuple_join<Ops...> {
 public:
  using tuple_join<Ops...>::tuple_join;

  std::tuple<std::optional<value_of<Ops>>...> take() {
    this->mark_taken();
    if (this->failed()) {
      this->throw_first_failure();
    }
    return std::apply(
        [](auto&... child) {
          return std::tuple<std::optional<value_of<Ops>>...>{value_if_any(child)...};
        },
        this->children_);
  }

 private:
  template <class Op>
  static std::optional<value_of<Op>> value_if_any(Op& child) {
    if (!child.failed()) {
      return std::optional<value_of<Op>>(std::in_place, take_value(child));
    }
    if constexpr (requires { child.take_unless_cancelled(); }) {
      return child.take_unless_cancelled();
    } else {
      return std::nullopt;
    }
  }

  [[nodiscard]] bool failure_counts() const noexcept override {
    return std::apply([](const auto&... child) { return (child.failed() && ...); },
                      this->children_);
  }
};

/// Call this in a `catch`. It throws `timed_out` in place of `cancelled`, and else the same again.
[[noreturn]] void rethrow_as_timeout();

template <class Op>
class [[nodiscard("with_timeout does nothing until it is awaited")]] timeout_op final
    : public join {
 public:
  template <class Argument>
  timeout_op(Argument&& inner, duration limit, std::source_location where)
      : join(kind::race),
        inner_(std::forward<Argument>(inner)),
        timer_(limit, {"with_timeout", where}) {}
  timeout_op(timeout_op&&) noexcept = default;

  bool start(detail::waiter& parent, worker& here) noexcept {
    if (!parent.batching) {
      start_alone();
    }
    return join::start(parent, here);
  }

  result_of<Op> take() {
    mark_taken();
    try {
      return inner_.take();
    } catch (const error&) {
      if (timer_started_ && !timer_.failed()) {
        rethrow_as_timeout();
      }
      throw;
    }
  }

 private:
  std::size_t start_children(worker& here) noexcept override {
    // The clock runs from before a task's first step, however long that takes.
    if constexpr (forkable<Op>) {
      const std::size_t timers = start_timer(here);
      return timers + start_child(inner_, here, here.must_fork());
    } else {
      return start_child(inner_, here, false) == 0 ? 0 : 1 + start_timer(here);
    }
  }

  std::size_t start_timer(worker& here) noexcept {
    timer_started_ = true;
    return start_child(timer_, here, false);
  }

  void cancel_children(worker& here) noexcept override {
    inner_.cancel(here);
    timer_.cancel(here);
  }

  [[nodiscard]] bool failure_counts() const noexcept override { return inner_.failed(); }

  Op inner_;
  sleep_op timer_;
  bool timer_started_ = false;
};

}  // namespace detail

/// Starts all its arguments in order. The first to finish cancels the rest, which are then awaited.
///
/// Yields a tuple of optionals with every result that did complete, so a race between receives
/// never drops a message. Throws the first failure only if none succeeded; otherwise a failure is
/// an empty optional, unless its operation is wrapped in `as_result`.
template <detail::awaitable... Awaitables>
  requires(sizeof...(Awaitables) > 0)
auto when_any(Awaitables&&... awaitables) {
  return detail::any_op<detail::operand<Awaitables>...>(detail::racing,
                                                        std::forward<Awaitables>(awaitables)...);
}

/// Awaits `awaitable`, and cancels it once `limit` has passed. Then it throws `timed_out`, unless
/// it completed all the same.
template <detail::awaitable Awaitable, class Rep, class Period>
auto with_timeout(Awaitable&& awaitable, std::chrono::duration<Rep, Period> limit,
                  std::source_location where = std::source_location::current()) {
  return detail::timeout_op<detail::operand<Awaitable>>(std::forward<Awaitable>(awaitable),
                                                        detail::to_duration(limit), where);
}

}  // namespace cofab
