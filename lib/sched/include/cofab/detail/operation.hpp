#pragma once

#include <concepts>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>

namespace cofab::detail {

class worker;

/// Marks a type as an operation, and gives it an identity by which a failure can be traced.
struct operation_base {};

/// Told once, on a worker, that an operation has finished.
struct waiter {
  /// `failed` is the operation if it failed, else null. This may be called from inside the
  /// driver, so it runs no user code and starts or cancels nothing: it schedules a job for that.
  using callback = void (*)(waiter&, worker&, const operation_base* failed) noexcept;

  void notify(worker& here, const operation_base* failed = nullptr) noexcept {
    on_finished(*this, here, failed);
  }

  callback on_finished;
  /// More operations start right behind this one, so a send should wait for their company.
  bool batching = false;
};

/// All that a task can await. An operation lives in its caller's frame and may move until started.
///
/// - `start` returns true if it finished at once. Otherwise the waiter is notified exactly once,
///   perhaps before `start` returns.
/// - `cancel` asks it to finish soon. It may be called on any worker once `start` has returned,
///   and does nothing to an operation that has finished.
/// - `failed` and `take` are for afterwards: `take` gives the result or throws the failure.
template <class Op>
concept operation = std::derived_from<std::remove_cvref_t<Op>, operation_base> &&
                    requires(std::remove_cvref_t<Op>& op, waiter& parent, worker& here) {
                      { op.start(parent, here) } -> std::same_as<bool>;
                      op.cancel(here);
                      { op.failed() } -> std::same_as<bool>;
                      op.take();
                    };

/// An operation that can be queued for any worker to start. `fork` returns false if it was not.
template <class Op>
concept forkable = requires(Op& op, waiter& parent, worker& here) {
  { op.fork(parent, here) } -> std::same_as<bool>;
};

struct batch_start {
  std::size_t running = 0;
  /// Among those that finished at once.
  const operation_base* first_failure = nullptr;
};

/// An operation of which many start faster together than one by one.
template <class Op>
concept batchable = requires(std::span<Op> ops, waiter& parent, worker& here) {
  { Op::start_all(ops, parent, here) } -> std::same_as<batch_start>;
};

/// For a callable that is passed to something that is awaited.
template <class Function>
constexpr void check_callable_argument() noexcept {
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
  // https://gcc.gnu.org/PR107288
  static_assert(std::is_lvalue_reference_v<Function> || std::is_trivially_destructible_v<Function>,
                "GCC 12 miscompiles a temporary callable with owning captures inside co_await: "
                "give it a name first");
#endif
}

template <class Op>
using result_of = decltype(std::declval<Op&>().take());

/// The result as a member of a tuple, where `void` cannot stand.
template <class Op>
using value_of = std::conditional_t<std::is_void_v<result_of<Op>>, std::monostate, result_of<Op>>;

template <operation Op>
value_of<Op> take_value(Op& op) {
  if constexpr (std::is_void_v<result_of<Op>>) {
    op.take();
    return {};
  } else {
    return op.take();
  }
}

}  // namespace cofab::detail
