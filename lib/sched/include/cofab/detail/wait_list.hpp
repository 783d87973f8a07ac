#pragma once

#include <cofab/detail/list.hpp>
#include <cofab/detail/remote_completion.hpp>
#include <cofab/error.hpp>

namespace cofab::detail {

/// An operation that waits in a list until some thread takes it out. Its owner's lock guards the
/// list.
class listed_op : public list_link, public operation_base {
 public:
  listed_op(listed_op&& other) noexcept : listed_op(*other.lock_, other.completion_.site()) {}

  void cancel(worker& here) noexcept;
  [[nodiscard]] bool failed() const noexcept { return error_ != errc{}; }

  /// Under the lock: the wait is over. Call `wake` once the lock is released.
  void delist(errc error = {}) noexcept {
    unlink(*this);
    error_ = error;
    listed_.store(false, std::memory_order_relaxed);
  }

  void wake() noexcept { completion_.complete(failed() ? this : nullptr); }

 protected:
  listed_op(spin_lock& lock, wait_site site) noexcept
      : list_link{}, lock_(&lock), completion_(site) {}
  ~listed_op() = default;

  /// Under the lock.
  template <class Op>
  void enlist(list<Op>& waiting, waiter& parent, worker& here) noexcept {
    completion_.expect(parent, here);
    listed_.store(true, std::memory_order_relaxed);
    waiting.push_back(static_cast<Op&>(*this));
  }

  void throw_if_failed(const char* context) const {
    if (failed()) {
      throw_error(error_, context);
    }
  }

  errc error_{};

 private:
  spin_lock* lock_;
  std::atomic<bool> listed_ = false;
  remote_completion completion_;
};

/// Collects operations under a lock, and wakes them when it is destroyed. Declare it first.
class wake_list {
 public:
  wake_list() = default;

  ~wake_list() {
    while (!woken_.empty()) {
      woken_.pop_front().wake();
    }
  }

  void add(listed_op& op, errc error = {}) noexcept {
    op.delist(error);
    woken_.push_back(op);
  }

  template <class Op>
  void add_all(list<Op>& waiting, errc error = {}) noexcept {
    while (!waiting.empty()) {
      add(waiting.front(), error);
    }
  }

 private:
  list<listed_op> woken_;
};

}  // namespace cofab::detail
