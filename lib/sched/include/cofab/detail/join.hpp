#pragma once

#include <cofab/detail/operation.hpp>
#include <cofab/detail/worker.hpp>

#include <cstddef>

namespace cofab::detail {

/// Starts several children and waits for them all. The first one to fail, or in a race the first to
/// finish, cancels the others. Subclasses hold the children.
///
/// Unlike other operations, it may be cancelled before or while it starts.
class join : public operation_base, waiter, job {
 public:
  // Inline, so that the calls for the children are direct where the subclass is known.
  [[gnu::always_inline]] bool start(waiter& parent, worker& here) noexcept {
    if (parent_ != nullptr) [[unlikely]] {
      return true;
    }
    parent_ = &parent;
    if (here.too_deep()) [[unlikely]] {
      launch_later(here);
      return false;
    }
    return launch(here);
  }

  void cancel(worker& here) noexcept;
  [[nodiscard]] bool failed() const noexcept { return failed_; }

 protected:
  enum class kind : bool { all, race };

  explicit join(kind chosen = kind::all) noexcept
      : waiter{&on_child_finished, true}, job{nullptr}, kind_(chosen) {}
  join(join&& other) noexcept : join(other.kind_) {}
  ~join() = default;

  /// Calls `start_child` on each in order, and returns how many are still running.
  virtual std::size_t start_children(worker& here) noexcept = 0;
  virtual void cancel_children(worker& here) noexcept = 0;

  /// Asked once all have finished, if any failed.
  [[nodiscard]] virtual bool failure_counts() const noexcept { return true; }

  /// For a join of one child, behind which nothing else starts.
  void start_alone() noexcept { batching = false; }

  /// Returns 1 if the child is still running, else 0. With `fork`, a task is left to any worker.
  template <operation Op>
  std::size_t start_child(Op& child, worker& here, [[maybe_unused]] bool fork) noexcept {
    if constexpr (forkable<Op>) {
      if (fork && child.fork(*this, here)) {
        return 1;
      }
    }
    if (!child.start(*this, here)) {
      return 1;
    }
    if (child.failed() || kind_ == kind::race) [[unlikely]] {
      note_decisive(here, child.failed() ? &child : nullptr);
    }
    return 0;
  }

  template <batchable Op, std::size_t Extent>
  std::size_t start_batch(std::span<Op, Extent> children, worker& here) noexcept {
    const batch_start started = Op::start_all(children, *this, here);
    if (started.first_failure != nullptr) [[unlikely]] {
      note_decisive(here, started.first_failure);
    }
    return started.running;
  }

  /// Throws the failure of `child` if that was the first.
  template <operation Op>
  void throw_if_first_failure(Op& child) {
    if (first_failure_.load() == static_cast<const operation_base*>(&child)) {
      static_cast<void>(child.take());
    }
  }

  /// Throws if the result has been taken before.
  void mark_taken() {
    if (std::exchange(taken_, true)) [[unlikely]] {
      throw_awaited_twice();
    }
  }

 private:
  static constexpr unsigned starting_bit = 1;
  static constexpr unsigned stop_bit = 2;

  /// Stands in for the number of children while they are being started.
  static constexpr std::size_t unknown_count = ~std::size_t{0} / 2;

  [[gnu::always_inline]] bool launch(worker& here) noexcept {
    const worker::descent descent(here);
    const std::size_t running = start_children(here);
    if (running == 0) {
      judge();
      return true;
    }
    await_children(here, running);
    return false;
  }

  void launch_later(worker& here) noexcept;
  void await_children(worker& here, std::size_t running) noexcept;
  bool note_decisive(worker& here, const operation_base* failure) noexcept;
  void release(worker& here, std::size_t count) noexcept;
  void judge() noexcept { failed_ = first_failure_.load() != nullptr && failure_counts(); }
  static void on_child_finished(waiter& base, worker& here, const operation_base* failed) noexcept;
  [[noreturn]] static void throw_awaited_twice();

  waiter* parent_ = nullptr;
  shared_word<const operation_base*> first_failure_{nullptr};
  shared_word<std::size_t> running_{unknown_count};
  shared_word<unsigned> state_{starting_bit};
  kind kind_;
  bool failed_ = false;
  bool taken_ = false;
};

}  // namespace cofab::detail
