// Timers, fairness, and entering the runtime from plain threads.

#include "support/checks.hpp"

#include <atomic>
#include <thread>

namespace cofab::test {
namespace {

using std::chrono::steady_clock;

task<> sleep_at_least(std::chrono::microseconds length) {
  const auto start = steady_clock::now();
  co_await sleep_for(length);
  CHECK(steady_clock::now() - start >= length);
}

TASK_TEST("sleep_for never ends early") {
  std::vector<task<>> sleepers;
  sleepers.reserve(200);
  for (int i = 0; i < 200; ++i) {
    sleepers.push_back(sleep_at_least(i * 37 % 200 * 100us));
  }
  co_await when_all(sleepers);
}

TASK_TEST("sleep_for takes any duration") {
  co_await when_all(sleep_for(0s), sleep_for(-1h), sleep_for(std::chrono::hours::min()),
                    sleep_for(0.5ms));
}

task<> sleep_and_log(std::chrono::milliseconds length, std::string& log, char letter) {
  co_await sleep_for(length);
  log += letter;
}

TASK_TEST("sleepers wake in the order of their deadlines", .workers = 1) {
  std::string log;
  co_await when_all(sleep_and_log(1ms, log, 'a'), sleep_and_log(1ms, log, 'b'),
                    sleep_and_log(2ms, log, 'c'));
  CHECK(log == "abc");
}

task<> do_nothing() { co_return; }

enum class chore { task, operation, combinator, yield };

task<> keep_busy(comm world, chore what, const std::atomic<bool>& stop) {
  while (!stop) {
    if (what == chore::task) {
      co_await do_nothing();
    } else if (what == chore::operation) {
      co_await world.send(no_peer, data_tag, nothing);
    } else if (what == chore::combinator) {
      co_await when_all(do_nothing(), do_nothing());
    } else {
      co_await yield();
    }
  }
}

task<> sleep_and_exchange(comm world, std::atomic<bool>& done) {
  co_await sleep_for(1ms);
  co_await check_exchange(world, 1 - world.rank());
  done = true;
}

JOB_TEST("a task that never has to wait lets timers fire and peers be served") {
  for (const chore what : {chore::task, chore::operation, chore::combinator, chore::yield}) {
    std::atomic<bool> done = false;
    co_await when_all(keep_busy(world, what, done), sleep_and_exchange(world, done));
  }
}

task<int> echo(comm world, int value) {
  const tag label{value};
  int got = -1;
  co_await when_all(world.recv(0, label, got), world.ssend(0, label, value));
  co_return got;
}

TEST_CASE("block_on returns the result of any awaitable, or throws its failure") {
  runtime alone;
  const comm world = alone.world();
  CHECK(alone.block_on(echo(world, 7)) == 7);
  CHECK_THROWS_AS(alone.block_on(interrupt()), interruption);

  alone.block_on(world.send(0, data_tag, 8));
  int got = 0;
  CHECK(alone.block_on(world.recv(0, data_tag, got)).bytes == sizeof got);
  CHECK(got == 8);
  alone.block_on(sleep_for(1ms));
  alone.block_on(yield());
  alone.block_on(std::suspend_never{});
}

task<> block_inside(runtime& alone) {
  alone.block_on(yield());
  co_return;
}

TEST_CASE("block_on inside a task is an error") {
  runtime alone;
  check_error(alone.block_on(as_result(block_inside(alone))), errc::invalid_argument, -1,
              "inside a task");
  CHECK(alone.block_on(echo(alone.world(), 1)) == 1);
}

RANK_TEST("many threads may be in block_on at once") {
  runtime member;
  const comm world = member.world();
  const int peer = 1 - world.rank();
  const auto converse = [&](tag label) {
    for (int round = 0; round < 300; ++round) {
      int got = -1;
      member.block_on(world.send(peer, label, round));
      member.block_on(world.recv(peer, label, got));
      CHECK(got == round);
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (int thread = 0; thread < 6; ++thread) {
    threads.emplace_back(converse, tag{thread});
  }
}

}  // namespace
}  // namespace cofab::test
