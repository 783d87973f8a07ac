#pragma once

#include <utility>

namespace cofab::detail {

class executor;
class worker;

/// Something to run on a worker. It is linked into one queue at a time.
struct job {
  using callback = void (*)(job&, worker&) noexcept;

  callback run;
  job* next = nullptr;
};

class job_queue {
 public:
  job_queue() = default;
  job_queue(const job_queue&) = delete;
  job_queue& operator=(const job_queue&) = delete;

  [[nodiscard]] bool empty() const noexcept { return head_ == nullptr; }

  void push(job& item) noexcept {
    item.next = nullptr;
    *tail_ = &item;
    tail_ = &item.next;
  }

  /// Empties the queue and returns its jobs as a chain.
  job* take_all() noexcept {
    tail_ = &head_;
    return std::exchange(head_, nullptr);
  }

 private:
  job* head_ = nullptr;
  job** tail_ = &head_;
};

/// The right to run tasks: a role that a thread takes, not a thread. Code that is handed a
/// `worker&` is running on it.
///
/// Work goes in turns. A turn runs the jobs that were ready when it began, then transmits and
/// polls.
class worker {
 public:
  explicit worker(executor& owner) noexcept : owner_(owner) {}

  [[nodiscard]] executor& owner() const noexcept { return owner_; }

  /// Runs `item` in the next turn.
  void schedule(job& item) noexcept { ready_.push(item); }

  /// Whether any job is waiting for this worker.
  [[nodiscard]] bool busy() const noexcept { return turn_ != nullptr || !ready_.empty(); }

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

  void flush_driver() noexcept;

  executor& owner_;
  job* turn_ = nullptr;
  job_queue ready_;
  unsigned depth_ = 0;
  bool flush_wanted_ = false;
};

/// The worker that this thread is acting as, or null. Do not keep it across a suspension.
worker* current_worker() noexcept;

}  // namespace cofab::detail
