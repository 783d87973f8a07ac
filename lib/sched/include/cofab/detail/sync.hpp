#pragma once

#include <atomic>

namespace cofab::detail {

/// Orders earlier stores before later loads.
inline void full_fence() noexcept {
#if defined(__x86_64__)
  // Several times cheaper than the `mfence` that Clang emits.
  asm volatile("lock orl $0, -8(%%rsp)" : : : "memory", "cc");
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

/// A word that workers share. With one worker, `threaded` is false and no step is locked.
template <class T>
class shared_word {
 public:
  constexpr explicit shared_word(T initial) noexcept : value_(initial) {}

  [[nodiscard]] T load() const noexcept { return value_.load(std::memory_order_acquire); }

  /// Orders nothing.
  [[nodiscard]] T glance() const noexcept { return value_.load(std::memory_order_relaxed); }

  /// Replaces the value with `change(value)`, and returns the old one.
  template <class Change>
  T update(bool threaded, Change change) noexcept {
    T before = value_.load(std::memory_order_relaxed);
    if (!threaded) {
      value_.store(change(before), std::memory_order_relaxed);
      return before;
    }
    while (!value_.compare_exchange_weak(before, change(before), std::memory_order_acq_rel)) {
    }
    return before;
  }

  T increment(bool threaded) noexcept {
    return update(threaded, [](T value) { return value + 1; });
  }

  T decrement(bool threaded) noexcept {
    return update(threaded, [](T value) { return value - 1; });
  }

  T set_bits(bool threaded, T bits) noexcept {
    return update(threaded, [bits](T value) { return value | bits; });
  }

  T clear_bits(bool threaded, T bits) noexcept {
    return update(threaded, [bits](T value) { return value & ~bits; });
  }

 private:
  std::atomic<T> value_;
};

/// For short sections, which never wait.
class spin_lock {
 public:
  void lock() noexcept {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      wait_and_lock();
    }
  }

  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  void wait_and_lock() noexcept;

  std::atomic<bool> held_ = false;
};

/// `std::lock_guard`, without the weight of its header.
class [[nodiscard]] spin_guard {
 public:
  explicit spin_guard(spin_lock& lock) noexcept : lock_(lock) { lock_.lock(); }
  ~spin_guard() { lock_.unlock(); }
  spin_guard(const spin_guard&) = delete;
  spin_guard& operator=(const spin_guard&) = delete;

 private:
  spin_lock& lock_;
};

}  // namespace cofab::detail
