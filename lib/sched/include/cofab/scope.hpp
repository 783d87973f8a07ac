#pragma once

#include <cofab/detail/background.hpp>
#include <cofab/event.hpp>
#include <cofab/result.hpp>
#include <cofab/task.hpp>

#include <functional>
#include <memory>
#include <tuple>

namespace cofab {

class scope;

namespace detail {

/// Something that was spawned, as its scope sees it.
class scope_child : public background, public list_link, public block_allocated {
 protected:
  explicit scope_child(scope& parent) noexcept;

  /// Passes the result to the handle, and returns how it ended.
  virtual outcome collect() noexcept = 0;

 private:
  friend scope;

  void on_finished(worker& here) noexcept final;

  scope& parent_;
  background_job collector_;
};

/// Where a child leaves its result for its handle.
template <class T>
struct spawn_result {
  event ended;
  std::optional<result<T>> value;
};

/// `Kept` is whatever must live as long as the operation.
template <class Op, class Kept>
class scope_child_of final : public scope_child {
 public:
  using shared_result = std::shared_ptr<spawn_result<result_of<Op>>>;

  template <class Make>
  scope_child_of(scope& parent, shared_result result, Kept kept, Make make)
      : scope_child(parent), result_(std::move(result)), kept_(std::move(kept)), op_(make(kept_)) {}

 private:
  std::size_t start_children(worker& here) noexcept override {
    return start_child(op_, here, here.threaded());
  }

  void cancel_children(worker& here) noexcept override { op_.cancel(here); }

  // A task that cancels its own scope does so before its start has returned.
  void on_cancel(worker& here) noexcept override {
    if constexpr (requires { op_.cancel_at_any_time(here); }) {
      op_.cancel_at_any_time(here);
    } else {
      cancel(here);
    }
  }

  outcome collect() noexcept override {
    outcome ending = result_->value.emplace(take_result(op_));
    result_->ended.set();
    return ending;
  }

  shared_result result_;
  Kept kept_;
  Op op_;
};

template <class Function, class... Arguments>
concept task_function = std::invocable<Function&, Arguments...> &&
                        awaitable<std::invoke_result_t<Function&, Arguments...>>;

}  // namespace detail

/// The result of `scope::spawn`. Awaiting it, once, yields the child's result or throws its
/// failure. Cancelling that wait, or dropping the handle, does not disturb the child.
template <class T>
class spawned : public detail::operation_base, detail::waiter {
 public:
  explicit spawned(std::shared_ptr<detail::spawn_result<T>> result) noexcept
      : waiter{&on_wait_ended}, result_(std::move(result)) {}
  spawned(spawned&& other) noexcept : spawned(std::move(other.result_)) {}

  spawned& operator=(spawned&& other) noexcept {
    wait_.reset();
    result_ = std::move(other.result_);
    return *this;
  }

  /// Whether the child has ended.
  [[nodiscard]] bool done() const noexcept { return !result_ || result_->ended.is_set(); }

  // The rest is the operation protocol, for the library's use.

  bool start(waiter& parent, detail::worker& here) noexcept {
    parent_ = &parent;
    return !result_ || wait_.emplace(result_->ended, detail::wait_site{detail::spawned_task_wait})
                           .start(*this, here);
  }

  void cancel(detail::worker& here) noexcept {
    if (wait_) {
      wait_->cancel(here);
    }
  }

  [[nodiscard]] bool failed() const noexcept {
    return !result_ || wait_->failed() || !*result_->value;
  }

  T take() {
    if (!result_) {
      detail::throw_spent_task();
    }
    wait_->take();
    return std::move(*std::exchange(result_, nullptr)->value).value();
  }

 private:
  static void on_wait_ended(waiter& base, detail::worker& here, const operation_base*) noexcept {
    auto& self = static_cast<spawned&>(base);
    self.parent_->notify(here, self.failed() ? &self : nullptr);
  }

  std::shared_ptr<detail::spawn_result<T>> result_;
  std::optional<event::wait_op> wait_;
  waiter* parent_ = nullptr;
};

/// A set of running tasks that `with_scope` waits for. Any thread may use it until that has ended.
class scope {
 public:
  scope(const scope&) = delete;
  scope& operator=(const scope&) = delete;

  /// Starts `awaitable`, which it takes over, beside the caller.
  template <detail::awaitable Awaitable>
    requires(!std::is_lvalue_reference_v<Awaitable>)
  auto spawn(Awaitable&& awaitable) {
    return add(std::monostate{},
               [&](std::monostate) -> Awaitable { return std::forward<Awaitable>(awaitable); });
  }

  /// Calls `function(arguments...)` and starts the task that it returns. A copy of `function`, and
  /// any temporary arguments, live until that task has ended.
  template <class Function, class... Arguments>
    requires detail::task_function<std::decay_t<Function>, Arguments...>
  auto spawn(Function&& function, Arguments&&... arguments) {
    using call = std::pair<std::decay_t<Function>, std::tuple<Arguments...>>;
    return add(call(std::forward<Function>(function),
                    std::tuple<Arguments...>(std::forward<Arguments>(arguments)...)),
               [](call& kept) { return std::apply(kept.first, std::move(kept.second)); });
  }

  /// Cancels the body and all that is or will be spawned. `with_scope` then returns normally,
  /// unless one of them fails in some other way.
  void cancel() noexcept { stop(true); }

  /// Calls the body and waits for the scope to empty. For the library's use.
  template <class Function, class... Arguments>
  static task<> open(Function function, Arguments... arguments) {
    scope opened;
    run_op run(opened, opened.call_body(function, std::forward<Arguments>(arguments)...));
    co_await run;
  }

 private:
  friend detail::scope_child;

  class run_op : public detail::operation_base {
   public:
    run_op(scope& opened, task<> body) noexcept : scope_(opened), body_(std::move(body)) {}

    bool start(detail::waiter& parent, detail::worker& here) noexcept;
    void cancel(detail::worker&) noexcept { scope_.stop(false); }
    [[nodiscard]] bool failed() const noexcept { return scope_.failure_ != nullptr; }
    void take() const;

   private:
    scope& scope_;
    task<> body_;
  };

  scope() = default;

  // A body that is not a coroutine may spawn as soon as it is called, so that must wait too.
  template <class Function, class... Arguments>
  task<> call_body(Function& function, Arguments&&... arguments) {
    task<> body = std::invoke(function, *this, std::forward<Arguments>(arguments)...);
    co_await body;
  }

  template <class Kept, class Make>
  auto add(Kept kept, Make make) {
    using op = detail::operand<std::invoke_result_t<Make, Kept&>>;
    using value = detail::result_of<op>;
    auto result = std::make_shared<detail::spawn_result<value>>();
    adopt(*new detail::scope_child_of<op, Kept>(*this, result, std::move(kept), make));
    return spawned<value>(std::move(result));
  }

  void adopt(detail::scope_child& child) noexcept;
  void retire(detail::scope_child& child, detail::worker& here) noexcept;
  void stop(bool on_request) noexcept;

  detail::executor* owner_ = nullptr;
  detail::waiter* parent_ = nullptr;
  const detail::operation_base* identity_ = nullptr;

  detail::spin_lock lock_;
  detail::list<detail::scope_child> children_;
  /// The children that have not been destroyed yet.
  std::size_t alive_ = 0;
  bool stopping_ = false;
  bool cancelled_on_request_ = false;
  std::exception_ptr failure_;
};

/// Calls `body(scope&, arguments...)`, a `task<>`, and ends when that and all that was spawned have
/// ended. Named arguments are borrowed, and temporaries are moved in.
///
/// When one fails, the others are cancelled and awaited, and then the first failure is thrown.
/// Children may outlive the body's own variables, so declare what they share outside it.
template <class Function, class... Arguments>
  requires std::is_invocable_r_v<task<>, Function&, scope&, Arguments...>
task<> with_scope(Function&& body, Arguments&&... arguments) {
  detail::check_callable_argument<Function>();
  return scope::open<Function, Arguments...>(std::forward<Function>(body),
                                             std::forward<Arguments>(arguments)...);
}

}  // namespace cofab
