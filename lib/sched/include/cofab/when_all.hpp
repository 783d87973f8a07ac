#pragma once

#include <cofab/detail/join.hpp>
#include <cofab/task.hpp>

#include <tuple>
#include <vector>

namespace cofab {
namespace detail {

inline constexpr struct racing_t {
} racing;

/// A join over a fixed list of children.
template <class... Ops>
class tuple_join : public join {
 public:
  template <class... Arguments>
  explicit tuple_join(std::in_place_t, Arguments&&... children)
      : children_(std::forward<Arguments>(children)...) {}
  template <class... Arguments>
  explicit tuple_join(racing_t, Arguments&&... children)
      : join(kind::race), children_(std::forward<Arguments>(children)...) {}
  tuple_join(tuple_join&&) noexcept = default;

 protected:
  ~tuple_join() = default;

  template <class Function>
  void for_each_child(Function visit) {
    std::apply([&](auto&... child) { (visit(child), ...); }, children_);
  }

  [[noreturn]] void throw_first_failure() {
    for_each_child([this](auto& child) { this->throw_if_first_failure(child); });
    throw_cancelled();
  }

  std::tuple<Ops...> children_;

 private:
  std::size_t start_children([[maybe_unused]] worker& here) noexcept final {
    std::size_t running = 0;
    for_each_child(
        [&](auto& child) { running += this->start_child(child, here, here.should_fork()); });
    return running;
  }

  void cancel_children([[maybe_unused]] worker& here) noexcept final {
    for_each_child([&](auto& child) { child.cancel(here); });
  }
};

template <class... Ops>
class [[nodiscard("when_all does nothing until it is awaited")]] all_op final
    : public tuple_join<Ops...> {
 public:
  using tuple_join<Ops...>::tuple_join;

  std::tuple<value_of<Ops>...> take() {
    this->mark_taken();
    if (this->failed()) [[unlikely]] {
      this->throw_first_failure();
    }
    return std::apply(
        [](auto&... child) { return std::tuple<value_of<Ops>...>{take_value(child)...}; },
        this->children_);
  }
};

/// `Range` is a container of operations, or a reference to one.
template <class Range>
class [[nodiscard("when_all does nothing until it is awaited")]] all_of_range_op final
    : public join {
  using child_type = std::ranges::range_value_t<Range>;
  using child_result = result_of<child_type>;

 public:
  explicit all_of_range_op(Range&& children) : children_(std::forward<Range>(children)) {}
  all_of_range_op(all_of_range_op&&) noexcept = default;

  auto take() {
    mark_taken();
    const consumption consumed{children_};
    if (failed()) [[unlikely]] {
      for (auto& child : children_) {
        throw_if_first_failure(child);
      }
      throw_cancelled();
    }
    if constexpr (std::is_void_v<child_result>) {
      // Children that stay in their range must count as awaited.
      if constexpr (!requires { children_.clear(); }) {
        for (auto& child : children_) {
          child.take();
        }
      }
    } else {
      std::vector<child_result> results;
      results.reserve(static_cast<std::size_t>(std::ranges::distance(children_)));
      for (auto& child : children_) {
        results.push_back(child.take());
      }
      return results;
    }
  }

 private:
  struct consumption {
    ~consumption() {
      if constexpr (requires { children.clear(); }) {
        children.clear();
      }
    }
    std::remove_reference_t<Range>& children;
  };

  std::size_t start_children(worker& here) noexcept final {
    if constexpr (std::ranges::contiguous_range<Range> && batchable<child_type>) {
      return start_batch(std::span(children_), here);
    } else {
      std::size_t running = 0;
      for (auto& child : children_) {
        running += start_child(child, here, here.threaded());
      }
      return running;
    }
  }

  void cancel_children(worker& here) noexcept final {
    for (auto& child : children_) {
      child.cancel(here);
    }
  }

  Range children_;
};

}  // namespace detail

/// Runs all its arguments at once, starting operations in order, and yields a tuple of their
/// results with `std::monostate` for `void`. Sends that it starts share frames. Tasks start in
/// order too with one worker, and may start in parallel with more.
///
/// When one fails, the others are cancelled and awaited, and then the first failure is thrown.
/// Cancelling it cancels them all.
template <detail::awaitable... Awaitables>
auto when_all(Awaitables&&... awaitables) {
  return detail::all_op<detail::operand<Awaitables>...>(std::in_place,
                                                        std::forward<Awaitables>(awaitables)...);
}

/// The same for a range of tasks or operations. Yields a vector of their results, or nothing if
/// those are `void`. A named container is borrowed, and is left empty with its capacity.
template <std::ranges::input_range Range>
  requires detail::operation<std::ranges::range_value_t<Range>>
auto when_all(Range&& range) {
  if constexpr (std::ranges::forward_range<Range> &&
                std::is_lvalue_reference_v<std::ranges::range_reference_t<Range>>) {
    return detail::all_of_range_op<Range>(std::forward<Range>(range));
  } else {
    // A view that makes its elements on demand has nowhere to keep them while they run.
    std::vector<std::ranges::range_value_t<Range>> children;
    for (auto&& child : range) {
      children.push_back(std::move(child));
    }
    return when_all(std::move(children));
  }
}

}  // namespace cofab
