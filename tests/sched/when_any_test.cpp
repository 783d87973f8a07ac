#include "support/checks.hpp"

#include <memory>
#include <thread>

namespace cofab::test {
namespace {

task<int> after(std::chrono::milliseconds delay, int value) {
  co_await sleep_for(delay);
  co_return value;
}

task<int> finish_despite_cancellation() {
  try {
    co_await sleep_for(for_ever);
  } catch (const error&) {
    co_return 7;
  }
  co_return 0;
}

task<> nested(int depth) {
  if (depth == 0) {
    co_await sleep_for(for_ever);
  } else if (depth % 2 == 0) {
    co_await nested(depth - 1);
  } else {
    co_await when_all(nested(depth - 1));
  }
}

task<> retry_for_ever(int& attempts) {
  while (true) {
    ++attempts;
    static_cast<void>(co_await as_result(sleep_for(for_ever)));
  }
}

task<> wait_again(std::error_code& second_wait) {
  std::error_code first_wait;
  co_await record(sleep_for(for_ever), first_wait);
  co_await record(yield(), second_wait);
}

task<> spin_on_ready_waits(comm world) {
  while (true) {
    co_await world.send(no_peer, data_tag, nothing);
  }
}

TASK_TEST("when_any yields the first result and cancels the rest") {
  const auto results = co_await when_any(sleep_for(for_ever), after(1ms, 5));
  CHECK_FALSE(std::get<0>(results));
  CHECK(std::get<1>(results) == 5);
}

TASK_TEST("when_any returns every result that completed") {
  const auto results = co_await when_any(finish_despite_cancellation(), at_once(2));
  CHECK(std::get<0>(results) == 7);
  CHECK(std::get<1>(results) == 2);
}

TASK_TEST("when_any throws the first failure only if none succeeded") {
  check_interrupted(co_await as_result(when_any(sleep_for(for_ever), interrupt())));
  const auto results = co_await when_any(finish_despite_cancellation(), interrupt());
  CHECK(std::get<0>(results) == 7);
  CHECK_FALSE(std::get<1>(results));
}

TASK_TEST("a race between receives never drops a message") {
  constexpr int rounds = 2000;
  int received = 0;
  for (int round = 0; round < rounds; ++round) {
    int first = -1;
    int second = -1;
    const auto all =
        co_await when_all(when_any(world.recv(0, tag{1}, first), world.recv(0, tag{2}, second)),
                          world.send(0, tag{1}, round), world.send(0, tag{2}, round));
    if (!std::get<1>(std::get<0>(all))) {
      CHECK(second == -1);
      co_await world.recv(0, tag{2}, second);
    }
    received += first == round && second == round ? 1 : 0;
  }
  CHECK(received == rounds);
}

TASK_TEST("with_timeout passes on a result or a failure that comes in time") {
  const int value = co_await with_timeout(after(1ms, 3), 1h);
  CHECK(value == 3);
  check_interrupted(co_await as_result(with_timeout(interrupt(), for_ever)));
  check_error(co_await as_result(with_timeout(world.send(5, data_tag, 1), 1h)),
              errc::invalid_argument, 5);
}

TASK_TEST("with_timeout names the operation that ran out of time") {
  int value = -1;
  check_error(co_await as_result(with_timeout(world.recv(0, tag{9}, value), 1ms)), errc::timed_out,
              0, "recv from rank 0 with tag 9");
  check_error(co_await as_result(with_timeout(sleep_for(for_ever), -1s)), errc::timed_out);
  CHECK(value == -1);
}

TASK_TEST("with_timeout yields what completed all the same") {
  const int value = co_await with_timeout(finish_despite_cancellation(), 1ms);
  CHECK(value == 7);
}

TASK_TEST("an outer timeout is not taken for the inner one") {
  std::error_code inner;
  co_await with_timeout(record(with_timeout(sleep_for(for_ever), 1h), inner), 20ms);
  CHECK(inner == errc::cancelled);
}

TASK_TEST("cancellation reaches through 100,000 nested tasks and combinators") {
  check_error(co_await as_result(with_timeout(nested(100'000), 50ms)), errc::timed_out);
}

TASK_TEST("cancellation is sticky, and as_result does not swallow it") {
  int attempts = 0;
  check_error(co_await as_result(with_timeout(retry_for_ever(attempts), 1ms)), errc::timed_out);
  CHECK(attempts == 1);
  std::error_code second_wait;
  co_await with_timeout(wait_again(second_wait), 1ms);
  CHECK(second_wait == errc::cancelled);
}

TASK_TEST("a timeout ends a task whose waits all finish at once") {
  check_error(co_await as_result(with_timeout(spin_on_ready_waits(world), 1ms)), errc::timed_out);
}

TASK_TEST("a timeout is seen promptly when quick turns give way to long ones", .workers = 1) {
  int long_turns = 0;
  const auto work = [](int& count) -> task<> {
    for (int i = 0; i < 200; ++i) {
      co_await yield();
    }
    while (true) {
      std::this_thread::sleep_for(10ms);
      ++count;
      co_await yield();
    }
  };
  check_error(co_await as_result(with_timeout(work(long_turns), 5ms)), errc::timed_out);
  CHECK(long_turns <= 3);
}

TASK_TEST("as_result shows the failure of a race's loser") {
  const auto fail_when_cancelled = []() -> task<> {
    static_cast<void>(co_await finish_despite_cancellation());
    throw interruption();
  };
  const auto results = co_await when_any(as_result(fail_when_cancelled()),
                                         as_result(sleep_for(for_ever)), after(1ms, 1));
  REQUIRE(std::get<0>(results));
  check_interrupted(*std::get<0>(results));
  CHECK_FALSE(std::get<1>(results));
}

TASK_TEST("owning results that are unpacked in a loop are freed, also when cancelled") {
  const auto counted = std::make_shared<int>();
  const auto share = [](std::shared_ptr<int> value) -> task<std::shared_ptr<int>> {
    co_return value;
  };
  for (int round = 0; round < 1000; ++round) {
    auto results = co_await when_any(share(counted), world.recv(0, data_tag));
    const auto& [shared, received] = results;
    CHECK(shared == counted);
    CHECK_FALSE(received);
  }
  CHECK(counted.use_count() == 1);
}

}  // namespace
}  // namespace cofab::test
