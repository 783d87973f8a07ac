#pragma once

#include "sched/driver.hpp"
#include "sched/progress_clock.hpp"
#include "sched/sleeper.hpp"
#include "sched/timer_queue.hpp"
#include "sched/tracer.hpp"

#include <cofab/detail/guest.hpp>
#include <cofab/detail/remote_completion.hpp>
#include <cofab/detail/worker.hpp>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace cofab::detail {

/// Sets what `current_worker` returns on this thread.
void act_as(worker* role) noexcept;

/// Runs jobs, timers and the driver on its workers, and sleeps when none of them has work.
///
/// The first worker has no thread: a caller of `block_on` or a `guest` takes its role. Of the idle
/// workers, one *attends* the driver: it polls, then sleeps on the descriptor. While nobody
/// attends, one *scouts*: it wakes on a short timer, to steal jobs and to attend if the others are
/// all stuck in long tasks. The rest are parked. So queueing a job never has to wake anyone, and a
/// task that is resumed promptly stays on its worker.
class executor {
 public:
  executor(driver& outside, std::size_t workers);
  ~executor();
  executor(const executor&) = delete;
  executor& operator=(const executor&) = delete;

  [[nodiscard]] driver& outside() const noexcept { return driver_; }

  /// Schedules `item` from any thread.
  void post(job& item) noexcept;

  /// A busy worker is about to use the driver, so an idle one should stop contending for it.
  void dismiss_attendant() noexcept {
    if (attendant_.load(std::memory_order_relaxed) != nullptr) {
      replace_attendant(nullptr);
    }
  }

  void add_timer(sleep_op& timer) noexcept;
  void cancel_timer(sleep_op& timer, worker& here) noexcept { timers_.cancel(timer, here); }

  /// A thread that blocks until `finish` is called for it.
  struct caller : job, candidate {
    void rouse() noexcept final { roused.notify_one(); }

    std::atomic<bool> done = false;
    std::condition_variable roused;

   protected:
    explicit caller(callback start) noexcept : job{start} {}
    ~caller() = default;
  };

  /// Schedules the caller's job and blocks, as the first worker whenever that role is free.
  void run(caller& self) noexcept;
  void finish(caller& waiting, worker& here) noexcept;

  // observing.cpp

  struct overview {
    /// Its own threads, and those that are in `block_on`.
    std::size_t threads;
    std::size_t callers;
    /// Whether another event loop has ever started an operation.
    bool serves_loop;
    /// Whether a job is ready, or runs on another worker.
    bool has_work;
    std::uint64_t steals;
    std::uint64_t sleeps;
  };

  [[nodiscard]] overview look_around(const worker& here);
  [[nodiscard]] std::vector<local_wait> local_waits(duration now);
  void add_wait(remote_completion& wait) noexcept;
  void remove_wait(remote_completion& wait) noexcept;

  /// The driver reads it, on one worker at a time.
  [[nodiscard]] progress_clock& clock() noexcept { return clock_; }
  [[nodiscard]] unsigned total_turns() const noexcept;

  [[nodiscard]] worker& first_worker() noexcept { return first_; }

  /// Call this before any task runs. `timeline` must outlive the executor.
  void trace_to(tracer& timeline) noexcept;
  [[nodiscard]] std::size_t number_of(const worker& one) const noexcept;

 private:
  friend guest;
  friend class stepper;

  using flag = std::atomic<bool>;

  /// How far a worker had come when a thief last looked.
  struct sighting {
    unsigned turn = 0;
    duration time = duration::max();
  };

  struct alignas(128) seat : worker {
    using worker::worker;

    std::atomic<unsigned> turns = 0;
    // Reading the clock costs more than a turn, so it is read every `stride` turns.
    unsigned stride = 1;
    unsigned turns_to_tick = 1;
    duration last_tick{};

    bool progressed = true;
    duration idle_since{};
    /// Not 0 if other threads have wanted its core in the last few yields.
    unsigned crowded = 0;

    /// False while it looks for work, or has no thread.
    flag working = false;
    std::vector<sighting> sightings;
    bool summoned = false;
    std::condition_variable roused;
    std::thread thread;
  };

  enum class idling { may_block, may_step_aside, never_block };

  // executor.cpp: turns, and waiting for the driver.
  void work(seat& self, const flag& stop, idling manner) noexcept;
  guest::advice work_for_guest(const flag& interrupt) noexcept;
  void end_turn(seat& self) noexcept;
  void run_turn(seat& self) noexcept;
  bool poll(seat& self, bool waiting) noexcept;
  bool take_inbox(seat& self) noexcept;
  static void run_inbox(job& item, worker& here) noexcept;
  void expire_timers(seat& self, duration now) noexcept;
  bool tick(seat& self, duration now) noexcept;
  bool poll_for_work(seat& self, const flag& stop, idling manner) noexcept;
  bool attend(seat& self, const flag& stop) noexcept;
  bool pass_time(seat& self, const flag& stop, idling manner) noexcept;
  bool give_way() noexcept;
  static void note_yield(seat& self, bool ran_another) noexcept;
  bool begin_sleep() noexcept;
  duration arm(seat& self, const flag& stop, duration idle) noexcept;
  void end_sleep(seat& self) noexcept;
  void wake_sleeper() noexcept;

  // stealing.cpp
  void start_threads();
  void stop_threads() noexcept;
  void interrupt(seat& sleeping) noexcept;
  void find_work(seat& self, const flag& stop) noexcept;
  void begin_working(seat& self) noexcept;
  void replace_attendant(seat* next) noexcept;
  duration watch_interval(const seat& self, duration idle) noexcept;
  void stand_back(seat& self, const flag& stop) noexcept;
  bool scout(seat& self, const flag& stop, std::unique_lock<std::mutex>& lock) noexcept;
  bool look_twice(seat& self) noexcept;
  bool steal(seat& self, duration now) noexcept;

  // observing.cpp
  void sleep(seat& self, duration limit) noexcept;
  void note_sleep(const seat& self) noexcept;

  // role.cpp
  bool take_role(const candidate& taker) noexcept;
  void release_role() noexcept;
  void wait_for_role(caller& self) noexcept;
  void offer_role() noexcept;
  void enlist(candidate& waiting) noexcept;
  void delist(candidate& waiting) noexcept;
  guest::advice host(guest& visitor, const flag& interrupt) noexcept;
  void see_off(guest& visitor) noexcept;

  driver& driver_;
  const bool threaded_;
  std::vector<std::unique_ptr<seat>> seats_;
  seat& first_;
  progress_clock clock_{driver_.now()};
  timer_queue timers_;
  std::atomic<duration> last_event_check_{};
  flag stopping_ = false;

  // What threads post is run in order, by one job at a time, so that no thief can reorder it.
  flag inbox_filled_ = false;
  flag inbox_taken_ = false;
  job inbox_runner_{&run_inbox};
  job_queue taken_;

  std::atomic<seat*> attendant_ = nullptr;
  /// Some worker is parked, and none is scouting.
  flag scout_wanted_ = false;
  /// Someone has armed the driver, and must be woken for anything that the driver will not report.
  flag asleep_ = false;
  /// And does not mean to get up to steal, since no other worker was working.
  flag deep_sleep_ = false;
  /// Held from arming the driver to disarming it. It guards `sleeper_`.
  flag armed_ = false;
  sleeper sleeper_;

  alignas(64) std::atomic<const candidate*> role_holder_ = nullptr;
  std::atomic<unsigned> awake_callers_ = 0;
  std::atomic<std::size_t> candidate_count_ = 0;
  std::atomic<unsigned> callers_asleep_ = 0;
  flag has_had_guests_ = false;
  flag serves_loop_ = false;
  /// A guest has left the driver armed. It belongs to whoever holds the role.
  bool armed_by_guest_ = false;

  std::atomic<std::uint64_t> steals_ = 0;
  std::atomic<std::uint64_t> sleeps_ = 0;
  spin_lock waits_lock_;
  list<remote_completion> waits_;

  std::mutex mutex_;  // Guards the rest, and each seat's `summoned`.
  job_queue inbox_;
  std::vector<candidate*> candidates_;
  guest* sleeping_guest_ = nullptr;
  std::vector<seat*> parked_;
  bool has_scout_ = false;
};

}  // namespace cofab::detail
