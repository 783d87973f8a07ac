#pragma once

#include <cofab/detail/operation.hpp>
#include <cofab/detail/worker.hpp>

#include <coroutine>
#include <source_location>

namespace cofab::detail {

struct yield_op;

/// One line of execution: a task, and the tasks that it awaits directly. It waits for one
/// operation at a time, and is what gets scheduled and cancelled.
///
/// Its coroutines never resume one another. Each returns to the strand, which resumes the next, so
/// the stack stays flat even where symmetric transfer is no tail call.
class strand : waiter, job {
 public:
  strand() noexcept : waiter{&on_operation_finished}, job{&resume} {}
  strand(const strand&) = delete;
  strand& operator=(const strand&) = delete;

  /// Runs `root` until it first waits. Follows the contract of `operation::start`.
  bool start(std::coroutine_handle<> root, const operation_base& identity, waiter& parent,
             worker& here) noexcept {
    bind(root, identity, parent);
    here.flush();
    return advance(here);
  }

  /// Queues `root` instead.
  void fork(std::coroutine_handle<> root, const operation_base& identity, waiter& parent,
            worker& here) noexcept {
    bind(root, identity, parent);
    next_ = step::yield;
    here.schedule(*this);
  }

  void cancel(worker& here) noexcept;

  [[nodiscard]] bool cancelled() const noexcept { return (state_.glance() & cancelled_bit) != 0; }

  /// For the running coroutine.
  [[nodiscard]] const worker& running_on() const noexcept { return *worker_; }

  /// Starts `op` for the running coroutine. Returns whether that may carry on without suspending.
  template <operation Op>
  [[gnu::always_inline]] bool await(Op& op) noexcept {
    if constexpr (std::same_as<Op, yield_op>) {
      next_ = step::yield;
      return false;
    } else if (op.start(*this, *worker_)) {
      if (--budget_ != 0) [[likely]] {
        return true;
      }
      next_ = step::yield;
      return false;
    }
    operation_ = &op;
    cancel_operation_ = [](void* waited, worker& here) noexcept {
      static_cast<Op*>(waited)->cancel(here);
    };
    next_ = step::park;
    return false;
  }

  /// Carries on in `coroutine` once the running one has suspended.
  void transfer(std::coroutine_handle<> coroutine) noexcept {
    active_ = coroutine;
    next_ = --budget_ != 0 ? step::resume : step::yield;
  }

  /// The root has reached its end.
  void finish(bool failed) noexcept { next_ = failed ? step::fail : step::succeed; }

  /// A place in the root coroutine, which names it in a trace.
  std::source_location origin;

 private:
  enum class step : unsigned char { resume, yield, park, succeed, fail };

  static constexpr unsigned cancelled_bit = 1;
  static constexpr unsigned parked_bit = 2;
  static constexpr unsigned notified_bit = 4;
  static constexpr unsigned cancelling_bit = 8;

  /// How many waits may finish at once before other tasks and peers get a turn.
  static constexpr unsigned short steps_per_turn = 128;

  void bind(std::coroutine_handle<> root, const operation_base& identity, waiter& parent) noexcept {
    active_ = root;
    identity_ = &identity;
    parent_ = &parent;
  }

  /// Returns true if the root finished. Otherwise another worker may be running it already.
  bool advance(worker& here) noexcept {
    worker_ = &here;
    budget_ = steps_per_turn;
    if (here.tracing() != nullptr) [[unlikely]] {
      resume_in_trace(here);
    } else {
      resume_coroutines();
    }
    if (next_ >= step::succeed) {
      return true;
    }
    if (next_ == step::yield || !park(here)) {
      here.schedule(*this);
    }
    return false;
  }

  void resume_coroutines() noexcept {
    do {
      active_.resume();
    } while (next_ == step::resume);
  }

  void resume_in_trace(worker& here) noexcept;
  bool park(worker& here) noexcept;
  static void resume(job& base, worker& here) noexcept;
  static void pass_cancellation_on(job& base, worker& here) noexcept;
  static void on_operation_finished(waiter& base, worker& here, const operation_base*) noexcept;

  shared_word<unsigned> state_{0};
  unsigned short budget_;
  step next_;
  std::coroutine_handle<> active_;
  worker* worker_;
  void* operation_;
  void (*cancel_operation_)(void*, worker&) noexcept;
  const operation_base* identity_;
  waiter* parent_;
};

}  // namespace cofab::detail
