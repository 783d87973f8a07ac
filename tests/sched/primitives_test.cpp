#include "support/checks.hpp"

#include <algorithm>
#include <memory>
#include <numeric>
#include <thread>

namespace cofab::test {
namespace {

task<> increment(mutex& lock, int& counter, int times) {
  for (int i = 0; i < times; ++i) {
    const auto guard = co_await lock.lock();
    const int seen = counter;
    co_await yield();
    counter = seen + 1;
  }
}

task<> note_turn(mutex& lock, std::vector<int>& order, int number) {
  const auto guard = co_await lock.lock();
  order.push_back(number);
}

task<> release(mutex::guard& guard) {
  guard.unlock();
  co_return;
}

task<> produce(channel<int>& values, int first, int count) {
  for (int value = first; value < first + count; ++value) {
    co_await values.send(value);
  }
}

task<> produce_and_close(channel<int>& values, int each) {
  co_await when_all(produce(values, 0, each), produce(values, each, each),
                    produce(values, 2 * each, each));
  values.close();
}

/// Gives up on a receive again and again, which must never lose a value.
task<std::vector<int>> consume_impatiently(channel<int>& values) {
  std::vector<int> got;
  while (true) {
    const auto raced = co_await when_any(values.recv(), yield());
    if (const auto& received = std::get<0>(raced); received && *received) {
      got.push_back(**received);
    } else if (received) {
      co_return got;
    }
  }
}

TASK_TEST("a mutex excludes tasks across suspensions") {
  mutex lock;
  int counter = 0;
  std::vector<task<>> tasks;
  tasks.reserve(8);
  for (int i = 0; i < 8; ++i) {
    tasks.push_back(increment(lock, counter, 500));
  }
  co_await when_all(tasks);
  CHECK(counter == 4000);
}

TASK_TEST("a mutex serves tasks in the order they asked", .workers = 1) {
  mutex lock;
  std::vector<int> order;
  auto guard = co_await lock.lock();
  co_await when_all(note_turn(lock, order, 1), note_turn(lock, order, 2), note_turn(lock, order, 3),
                    release(guard));
  CHECK(order == std::vector{1, 2, 3});
}

TASK_TEST("a lock that is cancelled, or granted but never taken, is not left held") {
  mutex lock;
  auto guard = lock.try_lock();
  REQUIRE(guard);
  CHECK_FALSE(lock.try_lock());
  check_error(co_await as_result(with_timeout(lock.lock(), 1ms)), errc::timed_out);
  guard.reset();
  check_interrupted(co_await as_result(when_all(lock.lock(), interrupt())));
  CHECK(lock.try_lock());
}

TASK_TEST("an event set by a plain thread ends every wait, until it is reset") {
  event signal;
  {
    const std::jthread setter([&] { signal.set(); });
    co_await when_all(signal.wait(), signal.wait(), signal.wait());
  }
  CHECK(signal.is_set());
  co_await signal.wait();
  signal.reset();
  check_error(co_await as_result(with_timeout(signal.wait(), 1ms)), errc::timed_out);
}

TASK_TEST("a channel delivers each value once, and each sender's in order") {
  constexpr int each = 2000;
  for (const std::size_t capacity : {0U, 1U, 64U}) {
    channel<int> values(capacity);
    auto all = co_await when_all(consume_impatiently(values), consume_impatiently(values),
                                 produce_and_close(values, each));
    std::vector<int>& got = std::get<0>(all);
    std::array<int, 3> last{-1, -1, -1};
    CHECK(std::ranges::all_of(got, [&](int value) {
      return std::exchange(last[static_cast<std::size_t>(value / each)], value) < value;
    }));
    got.insert(got.end(), std::get<1>(all).begin(), std::get<1>(all).end());
    std::ranges::sort(got);
    std::vector<int> expected(3 * each);
    std::iota(expected.begin(), expected.end(), 0);
    CHECK(got == expected);
  }
}

TASK_TEST("a full channel makes a send wait, and a cancelled send is not delivered") {
  channel<std::unique_ptr<int>> values(1);
  co_await values.send(std::make_unique<int>(1));
  auto refused = std::make_unique<int>(2);
  CHECK_FALSE(values.try_send(std::move(refused)));
  CHECK(refused != nullptr);  // NOLINT(bugprone-use-after-move): a refusal does not move.
  check_error(co_await as_result(with_timeout(values.send(std::make_unique<int>(3)), 1ms)),
              errc::timed_out);
  CHECK(**values.try_recv() == 1);
  CHECK_FALSE(values.try_recv());
}

TASK_TEST("a send on a channel can be awaited only once") {
  channel<int> values(2);
  auto send = values.send(1);
  co_await send;
  check_error(co_await as_result(send), errc::invalid_argument);
  CHECK(values.try_recv() == 1);
  CHECK_FALSE(values.try_recv());
}

TASK_TEST("a wait that was cancelled can be awaited again") {
  channel<int> values(1);
  event done;
  mutex lock;
  std::optional<mutex::guard> held = lock.try_lock();
  auto receiving = values.recv();
  auto waiting = done.wait();
  auto locking = lock.lock();
  check_interrupted(co_await as_result(when_all(receiving, waiting, locking, interrupt())));
  CHECK(values.try_send(1));
  done.set();
  held.reset();
  const auto again = co_await when_all(receiving, waiting, locking);
  CHECK(std::get<0>(again) == 1);
  CHECK_FALSE(lock.try_lock());
}

TASK_TEST("closing a channel fails its sends and keeps what it holds", .workers = 1) {
  channel<int> values(1);
  co_await values.send(1);
  const auto close = [](channel<int>& closed) -> task<> { co_return closed.close(); };
  const auto ended = co_await when_all(as_result(values.send(2)), close(values));
  check_error(std::get<0>(ended), errc::peer_closed);
  check_error(co_await as_result(values.send(3)), errc::peer_closed);
  const auto first = co_await values.recv();
  const auto second = co_await values.recv();
  CHECK(first == 1);
  CHECK_FALSE(second);
}

}  // namespace
}  // namespace cofab::test
