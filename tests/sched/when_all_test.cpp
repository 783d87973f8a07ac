// when_all, and the cancellation that a failing child causes.

#include "support/checks.hpp"

#include <memory>
#include <numeric>

namespace cofab::test {
namespace {

task<int> after_yields(int yields, int value) {
  for (int i = 0; i < yields; ++i) {
    co_await yield();
  }
  co_return value;
}

task<std::unique_ptr<int>> in_a_box(int value) { co_return std::make_unique<int>(value); }

task<> interrupt_later() {
  co_await sleep_for(1ms);
  throw interruption();
}

task<> log_twice(std::string& log, char letter) {
  log += letter;
  co_await yield();
  log += letter;
}

TASK_TEST("when_all yields results in argument order, whichever finishes first") {
  const auto all = co_await when_all(after_yields(5, 1), yield(), in_a_box(2), after_yields(0, 3));
  static_assert(std::is_same_v<decltype(all),
                               const std::tuple<int, std::monostate, std::unique_ptr<int>, int>>);
  CHECK(std::get<0>(all) == 1);
  CHECK(*std::get<2>(all) == 2);
  CHECK(std::get<3>(all) == 3);
  co_await when_all();
}

TASK_TEST("one worker starts tasks in argument order, and yield lets each run in turn",
          .workers = 1) {
  std::string log;
  co_await when_all(log_twice(log, 'a'), log_twice(log, 'b'), log_twice(log, 'c'));
  CHECK(log == "abcabc");
}

TASK_TEST("when_all consumes a range and yields a vector") {
  std::vector<int> expected(1000);
  std::iota(expected.begin(), expected.end(), 0);
  std::vector<task<int>> tasks;
  for (const bool named : {true, false}) {
    for (const int value : expected) {
      tasks.push_back(after_yields(value % 7, value));
    }
    std::vector<int> got;
    if (named) {
      got = co_await when_all(tasks);
    } else {
      got = co_await when_all(std::exchange(tasks, {}));
    }
    CHECK(got == expected);
    CHECK(tasks.empty());
  }
  const std::vector<int> none = co_await when_all(tasks);
  CHECK(none.empty());
}

TASK_TEST("a failure cancels the siblings and waits for them") {
  std::error_code before;
  std::error_code after;
  SUBCASE("when it comes as they start") {
    check_interrupted(co_await as_result(when_all(record(sleep_for(for_ever), before), interrupt(),
                                                  record(sleep_for(for_ever), after))));
  }
  SUBCASE("when it comes later") {
    check_interrupted(
        co_await as_result(when_all(record(sleep_for(for_ever), before), interrupt_later(),
                                    record(sleep_for(for_ever), after))));
  }
  SUBCASE("in a range, and through nested combinators") {
    std::vector<task<>> tasks;
    tasks.push_back(record(when_all(sleep_for(for_ever), when_all(sleep_for(for_ever))), before));
    tasks.push_back(interrupt_later());
    tasks.push_back(record(as_result(sleep_for(for_ever)), after));
    check_interrupted(co_await as_result(when_all(tasks)));
    CHECK(tasks.empty());
  }
  CHECK(before == errc::cancelled);
  CHECK(after == errc::cancelled);
}

task<> fail_when_cancelled() {
  std::error_code ending;
  co_await record(sleep_for(for_ever), ending);
  throw std::logic_error("a consequence");
}

TASK_TEST("the failure that came first is thrown, and not the leftmost") {
  check_interrupted(co_await as_result(when_all(fail_when_cancelled(), interrupt_later())));
}

TASK_TEST("a failure that as_result holds cancels nothing") {
  const auto all = co_await when_all(as_result(interrupt()), as_result(interrupt_later()),
                                     as_result(sleep_for(5ms)));
  check_interrupted(std::get<0>(all));
  check_interrupted(std::get<1>(all));
  CHECK(std::get<2>(all));
}

task<> keep_waiting(comm world, int& refusals) {
  std::error_code ending;
  co_await record(sleep_for(for_ever), ending);
  co_await record(yield(), ending);
  refusals += ending == errc::cancelled ? 1 : 0;
  co_await record(world.send(0, data_tag, 1), ending);
  refusals += ending == errc::cancelled ? 1 : 0;
  co_await record(as_result(sleep_for(0s)), ending);
  refusals += ending == errc::cancelled ? 1 : 0;
}

TASK_TEST("cancellation is sticky, and does not spread to the awaiter") {
  int refusals = 0;
  check_interrupted(co_await as_result(when_all(keep_waiting(world, refusals), interrupt_later())));
  CHECK(refusals == 3);

  int got = 0;
  co_await when_all(world.send(0, data_tag, 2), world.recv(0, data_tag, got));
  CHECK(got == 2);
}

task<> retry_for_ever() {
  while (true) {
    static_cast<void>(co_await as_result(after_yields(1, 0)));
  }
}

task<> exchange_for_ever(comm world) {
  while (true) {
    co_await world.send(no_peer, data_tag, nothing);
  }
}

TASK_TEST("cancellation ends a loop that ignores errors or never has to wait") {
  check_interrupted(
      co_await as_result(when_all(retry_for_ever(), exchange_for_ever(world), interrupt_later())));
}

TASK_TEST("a combinator that has been awaited gives an error") {
  auto all = when_all(after_yields(1, 1));
  co_await all;
  check_error(co_await as_result(all), errc::invalid_argument, -1, "awaited before");
}

task<int> fibonacci_in_parts(int n) {
  if (n < 2) {
    co_return co_await after_yields(n, n);
  }
  const auto parts = co_await when_all(fibonacci_in_parts(n - 1), fibonacci_in_parts(n - 2));
  co_return std::get<0>(parts) + std::get<1>(parts);
}

TASK_TEST("a tree of tasks joins every result") {
  const int value = co_await fibonacci_in_parts(20);
  CHECK(value == 6765);
}

}  // namespace
}  // namespace cofab::test
