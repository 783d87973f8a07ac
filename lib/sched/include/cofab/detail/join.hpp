#pragma once

#include <cofab/detail/operation.hpp>
#include <cofab/detail/worker.hpp>

#include <cstddef>

namespace cofab::detail {

/// Starts several children and waits for them all. The first one to fail cancels the others.
/// Subclasses hold the children.
class join : public operation_base, waiter, job {
 public:
  bool start(waiter& parent, worker& here) noexcept;
  void cancel(worker& here) noexcept;
  [[nodiscard]] bool failed() const noexcept { return first_failure_ != nullptr; }

 protected:
  join() noexcept : waiter{&on_child_finished, true}, job{nullptr} {}
  join(join&&) noexcept : join() {}
  ~join() = default;

  /// Calls `start_child` on each in order, and returns how many are still running.
  virtual std::size_t start_children(worker& here) noexcept = 0;
  virtual void cancel_children(worker& here) noexcept = 0;

  /// Returns 1 if the child is still running, else 0.
  template <operation Op>
  std::size_t start_child(Op& child, worker& here) noexcept {
    if (!child.start(*this, here)) {
      return 1;
    }
    if (child.failed()) [[unlikely]] {
      note_failure(child);
    }
    return 0;
  }

  template <batchable Op, std::size_t Extent>
  std::size_t start_batch(std::span<Op, Extent> children, worker& here) noexcept {
    const batch_start started = Op::start_all(children, *this, here);
    if (started.first_failure != nullptr) [[unlikely]] {
      note_failure(*started.first_failure);
    }
    return started.running;
  }

  /// Throws the failure of `child` if that was the first.
  template <operation Op>
  void throw_if_first_failure(Op& child) {
    if (first_failure_ == static_cast<const operation_base*>(&child)) {
      static_cast<void>(child.take());
    }
  }

  /// Throws if the result has been taken before.
  void mark_taken();

 private:
  static constexpr unsigned starting_bit = 1;
  static constexpr unsigned stop_bit = 2;

  /// Stands in for the number of children while they are being started.
  static constexpr std::size_t unknown_count = ~std::size_t{0} / 2;

  bool launch(worker& here) noexcept;
  bool note_failure(const operation_base& child) noexcept;
  void release(worker& here) noexcept;
  static void on_child_finished(waiter& self, worker& here, const operation_base* failed) noexcept;

  waiter* parent_ = nullptr;
  const operation_base* first_failure_ = nullptr;
  std::size_t running_ = unknown_count;
  unsigned state_ = starting_bit;
  bool taken_ = false;
};

}  // namespace cofab::detail
