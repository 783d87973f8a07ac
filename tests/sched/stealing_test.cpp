#include "support/checks.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <map>
#include <mutex>
#include <thread>

namespace cofab::test {
namespace {

/// Blocks its worker, so it finishes only if the others run in parallel.
task<> meet(std::latch& all) {
  all.arrive_and_wait();
  co_return;
}

task<> set_after_sleep(std::atomic<bool>& flag) {
  co_await sleep_for(2ms);
  flag = true;
}

task<int> fibonacci(int n) {
  if (n < 2) {
    co_return n;
  }
  const auto halves = co_await when_all(fibonacci(n - 1), fibonacci(n - 2));
  co_return std::get<0>(halves) + std::get<1>(halves);
}

/// Which thread each worker was seen on. No worker of a single `block_on` ever changes thread.
class worker_census {
 public:
  /// Returns the calling thread.
  [[gnu::noinline]] long check_in() {
    const long thread = syscall(SYS_gettid);
    const std::lock_guard lock(mutex_);
    consistent_ &= threads_.try_emplace(detail::current_worker(), thread).first->second == thread;
    return thread;
  }

  [[nodiscard]] bool consistent() const { return consistent_ && !threads_.contains(nullptr); }

 private:
  std::mutex mutex_;
  std::map<const detail::worker*, long> threads_;
  bool consistent_ = true;
};

task<> wander(worker_census& census, long thread, std::atomic<int>& migrations) {
  for (int step = 0; step < 3; ++step) {
    const long now_on = census.check_in();
    if (std::exchange(thread, now_on) != now_on) {
      ++migrations;
    }
    co_await yield();
  }
}

/// Holds up whichever worker it is on, so that the tasks queued behind it are stolen.
task<> obstruct() {
  for (int step = 0; step < 3; ++step) {
    std::this_thread::sleep_for(200us);
    co_await yield();
  }
}

task<> force_migrations(int wanted) {
  worker_census census;
  std::atomic<int> migrations = 0;
  std::vector<task<>> tasks;
  while (migrations < wanted) {
    const long thread = census.check_in();
    for (int i = 0; i < 256; ++i) {
      tasks.push_back(i % 128 == 0 ? obstruct() : wander(census, thread, migrations));
    }
    co_await when_all(tasks);
  }
  CHECK(census.consistent());
}

TASK_TEST("four tasks run on four workers at once, also after all have slept", .workers = 4) {
  for (const auto pause : {0ms, 0ms, 1ms, 20ms}) {
    co_await sleep_for(pause);
    std::latch all(4);
    co_await when_all(meet(all), meet(all), meet(all), meet(all));
    CHECK(all.try_wait());
  }
}

TASK_TEST("no wake-up is lost, wherever the workers are on their way to sleep", .workers = 3) {
  for (int round = 0; round < 300; ++round) {
    co_await sleep_for(round * 3us);
    std::latch all(3);
    co_await when_all(meet(all), meet(all), meet(all));
    CHECK(all.try_wait());
  }
}

TASK_TEST("a spawned task runs while its spawner computes", .workers = 2) {
  std::latch both(2);
  const auto body = [](scope& within, std::latch& all) -> task<> {
    within.spawn(meet(all));
    co_await meet(all);
  };
  co_await with_scope(body, both);
  CHECK(both.try_wait());
}

TASK_TEST("timers fire while a task computes", .workers = 2) {
  std::atomic<bool> fired = false;
  co_await when_all(set_after_sleep(fired), compute_until(fired));
  CHECK(fired);
}

TASK_TEST("fork-join gives the right sum") {
  const int sum = co_await fibonacci(24);
  CHECK(sum == 46368);
}

TASK_TEST("a task knows its worker after each migration", .workers = 4) {
  co_await force_migrations(10'000);
}

TASK_TEST("a task knows its worker after a million migrations" * slow(), .workers = 4) {
  co_await force_migrations(1'000'000);
}

TEST_CASE("runtimes with many workers start and stop cleanly") {
  for (int round = 0; round < 50; ++round) {
    runtime rt({.workers = 2 + round % 7});
    CHECK(rt.block_on(fibonacci(round % 3 + 5)) ==
          std::array{5, 8, 13}[static_cast<std::size_t>(round % 3)]);
  }
}

}  // namespace
}  // namespace cofab::test
