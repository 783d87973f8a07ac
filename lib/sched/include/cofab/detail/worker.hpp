#pragma once

#include <cofab/detail/sync.hpp>

#include <cstddef>
#include <utility>

namespace cofab::detail {

class executor;
class tracer;
class worker;

/// Something to run on a worker. It is linked into one queue at a time.
struct job {
  using callback = void (*)(job&, worker&) noexcept;

  callback run;
  job* next = nullptr;
};

/// Not thread-safe, except that any thread may glance at its size.
class job_queue {
 public:
  job_queue() = default;
  job_queue(const job_queue&) = delete;
  job_queue& operator=(const job_queue&) = delete;

  [[nodiscard]] std::size_t size() const noexcept { return size_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }

  void push(job& item) noexcept {
    item.next = nullptr;
    *tail_ = &item;
    tail_ = &item.next;
    size_.store(size() + 1, std::memory_order_relaxed);
  }

  /// Null if there is none.
  job* pop() noexcept {
    job* const item = head_;
    if (item != nullptr) {
      head_ = item->next;
      if (head_ == nullptr) {
        tail_ = &head_;
      }
      size_.store(size() - 1, std::memory_order_relaxed);
    }
    return item;
  }

 private:
  job* head_ = nullptr;
  job** tail_ = &head_;
  std::atomic<std::size_t> size_ = 0;
};

/// The right to run tasks: a role that a thread takes, not a thread. Code that is handed a
/// `worker&` is running on it.
///
/// Work goes in turns. A turn runs the jobs that were ready when it began, then transmits and
/// polls.
class worker {
 public:
  worker(executor& owner, bool threaded) noexcept
      : owner_(owner), threaded_(threaded), watchful_(threaded) {}

  [[nodiscard]] executor& owner() const noexcept { return owner_; }

  /// Whether the executor has other workers.
  [[nodiscard]] bool threaded() const noexcept { return threaded_; }

  /// Null unless a trace is being written.
  [[nodiscard]] tracer* tracing() const noexcept { return tracer_.load(std::memory_order_acquire); }

  /// Whether it is threaded or tracing. Hot paths test for both at once.
  [[nodiscard]] bool watchful() const noexcept { return watchful_; }

  /// Runs `item` in the next turn, unless another worker steals it.
  void schedule(job& item) noexcept {
    if (threaded_) {
      schedule_locked(item);
    } else {
      ready_.push(item);
    }
  }

  /// Whether any job is waiting for this worker.
  [[nodiscard]] bool busy() const noexcept { return !ready_.empty(); }

  /// Whether more may start in this turn, which a send could share a frame with.
  [[nodiscard]] bool has_company() const noexcept { return busy() || more_in_inbox_; }

  /// Whether a child task should be queued for thieves. With enough queued already, running it in
  /// place is several times cheaper.
  [[nodiscard]] bool should_fork() const noexcept {
    return threaded_ && (ready_.size() < 16 || in_inbox_);
  }

  /// Whether a task that ran in place would hold up what other threads have posted.
  [[nodiscard]] bool must_fork() const noexcept { return threaded_ && in_inbox_; }

  /// Notes that the driver holds back data until the turn ends or a child task is entered.
  void want_flush() noexcept { flush_wanted_ = true; }

  void flush() noexcept {
    if (flush_wanted_) {
      flush_driver();
    }
  }

  /// Combinators start and cancel their children by plain calls. Past this depth they go through
  /// the queue instead, which keeps the stack bounded.
  [[nodiscard]] bool too_deep() const noexcept { return depth_ >= 48; }

  class [[nodiscard]] descent {
   public:
    explicit descent(worker& here) noexcept : here_(here) { ++here_.depth_; }
    ~descent() { --here_.depth_; }
    descent(const descent&) = delete;
    descent& operator=(const descent&) = delete;

   private:
    worker& here_;
  };

 private:
  friend executor;
  friend class stepper;

  void schedule_locked(job& item) noexcept;
  job* pop_locked() noexcept;
  void flush_driver() noexcept;

  job* pop() noexcept { return threaded_ ? pop_locked() : ready_.pop(); }

  executor& owner_;
  job_queue ready_;
  unsigned depth_ = 0;
  const bool threaded_;
  bool watchful_;
  bool flush_wanted_ = false;
  bool in_inbox_ = false;
  bool more_in_inbox_ = false;
  spin_lock ready_lock_;
  std::atomic<tracer*> tracer_ = nullptr;
};

/// The worker that this thread is acting as, or null. Do not keep it across a suspension.
worker* current_worker() noexcept;

/// Runs `item` on one of the executor's workers: now if this thread is one, else soon.
void dispatch(executor& owner, job& item) noexcept;

}  // namespace cofab::detail
