#pragma once

#include <cofab/detail/wait_list.hpp>

#include <optional>

namespace cofab {

/// A lock that suspends the task, not the thread, and may be held across a `co_await`. Tasks get
/// it in the order they asked.
class mutex {
 public:
  /// Holds the lock until it is destroyed or unlocked, on any thread.
  class [[nodiscard("the lock is released when the guard is destroyed")]] guard {
   public:
    guard() = default;
    guard(guard&& other) noexcept : held_(std::exchange(other.held_, nullptr)) {}

    guard& operator=(guard other) noexcept {
      std::swap(held_, other.held_);
      return *this;
    }

    ~guard() { unlock(); }

    void unlock() noexcept {
      if (held_ != nullptr) {
        std::exchange(held_, nullptr)->release();
      }
    }

   private:
    friend mutex;
    explicit guard(mutex& held) noexcept : held_(&held) {}

    mutex* held_ = nullptr;
  };

  class [[nodiscard("lock does nothing until it is awaited")]] lock_op : public detail::listed_op {
   public:
    lock_op(mutex& wanted, std::source_location where) noexcept
        : listed_op(wanted.lock_, {"wait for a mutex", where}), mutex_(wanted) {}

    bool start(detail::waiter& parent, detail::worker& here) noexcept;

    guard take() {
      throw_if_failed("wait for a mutex");
      return std::move(granted_);
    }

   private:
    friend mutex;

    mutex& mutex_;
    guard granted_;
  };

  /// Yields a `guard`. Cancelling ends the wait at once, without the lock.
  lock_op lock(std::source_location where = std::source_location::current()) noexcept {
    return {*this, where};
  }

  std::optional<guard> try_lock() noexcept;

 private:
  void release() noexcept;

  detail::spin_lock lock_;
  bool locked_ = false;
  detail::list<lock_op> waiting_;
};

}  // namespace cofab
