// Tasks, their results, and what they can await.

#include "support/checks.hpp"

#include <pthread.h>

#include <memory>
#include <thread>

namespace cofab::test {
namespace {

task<int> identity(int value) { co_return value; }
task<std::unique_ptr<int>> boxed(int value) { co_return std::make_unique<int>(value); }

task<> set(bool& flag) {
  flag = true;
  co_return;
}

template <class Exception>
task<int> throw_later(Exception thrown) {
  co_await yield();
  throw std::move(thrown);
}

task<long> use_count(std::shared_ptr<int> held) { co_return held.use_count(); }

task<int> depth_of(int levels) {
  if (levels == 0) {
    co_return 0;
  }
  const int below = co_await depth_of(levels - 1);
  co_return below + 1;
}

TASK_TEST("a task starts only when awaited, and yields its value") {
  bool started = false;
  task<> lazy = set(started);
  CHECK_FALSE(started);
  task<> moved = std::move(lazy);
  co_await moved;
  CHECK(started);

  const std::unique_ptr<int> box = co_await boxed(5);
  CHECK(*box == 5);
}

TASK_TEST("a task frees its arguments, whether or not it has run") {
  const auto shared = std::make_shared<int>();
  static_cast<void>(use_count(shared));
  CHECK(shared.use_count() == 1);
  co_await use_count(shared);
  co_await when_all(use_count(shared), as_result(use_count(shared)));
  CHECK(shared.use_count() == 1);
}

TASK_TEST("an exception reaches the awaiter as it was thrown") {
  int caught = 0;
  try {
    co_await throw_later(42);
  } catch (int thrown) {
    caught = thrown;
  }
  CHECK(caught == 42);
}

TASK_TEST("a task that is empty or has been awaited gives an error") {
  task<int> once = identity(1);
  co_await once;
  check_error(co_await as_result(once), errc::invalid_argument, -1, "awaited before");
  check_error(co_await as_result(task<int>()), errc::invalid_argument, -1, "empty");

  std::error_code ending;
  co_await record(std::move(once), ending);
  CHECK(ending == errc::invalid_argument);
}

TASK_TEST("as_result yields the value or the failure") {
  const result<std::unique_ptr<int>> good = co_await as_result(boxed(3));
  REQUIRE(good);
  CHECK(**good == 3);
  CHECK_FALSE(good.error());
  CHECK(good.peer() == -1);
  CHECK(good.message().empty());

  const result<int> bad = co_await as_result(throw_later(error(errc::peer_failed, "lost", 4)));
  CHECK_FALSE(bad);
  check_error(bad, errc::peer_failed, 4, "lost");
  CHECK_THROWS_AS(*bad, error);

  const std::error_code denied = std::make_error_code(std::errc::permission_denied);
  const result<int> system = co_await as_result(throw_later(std::system_error(denied)));
  CHECK(system.error() == denied);
  check_error(co_await as_result(throw_later(42)), errc::exception);
}

/// Another library's awaitable, which resumes its caller on a thread of its own.
struct on_thread {
  static bool await_ready() noexcept { return false; }

  void await_suspend(std::coroutine_handle<> caller) const {
    std::thread([caller] { caller.resume(); }).detach();
  }

  [[nodiscard]] std::thread::id await_resume() const {
    if (fails) {
      throw interruption();
    }
    return std::this_thread::get_id();
  }

  bool fails = false;
};

struct with_operator {
  std::suspend_never operator co_await() const noexcept { return {}; }
};

TASK_TEST("a foreign awaitable may resume on any thread, and the task goes on on a worker") {
  for (int round = 0; round < 200; ++round) {
    const std::thread::id other = co_await on_thread{};
    CHECK(other != std::this_thread::get_id());
  }
  co_await with_operator{};
  co_await when_all(on_thread{}, with_operator{}, std::suspend_never{});
  check_interrupted(co_await as_result(on_thread{true}));
  co_await check_exchange(world, 0);
}

task<> await_many_ready_tasks(comm) {
  int sum = 0;
  for (int i = 0; i < 1'000'000; ++i) {
    sum += co_await identity(1);
  }
  CHECK(sum == 1'000'000);
}

task<> await_many_arrived_messages(comm world) {
  constexpr int burst = 1000;
  const char sent = 1;
  int sum = 0;
  for (int bursts = 0; bursts < 1000; ++bursts) {
    for (int i = 0; i < burst; ++i) {
      co_await world.send(0, data_tag, sent);
    }
    co_await yield();
    for (int i = 0; i < burst; ++i) {
      char got = 0;
      co_await world.recv(0, data_tag, got);
      sum += got;
    }
  }
  CHECK(sum == 1'000'000);
}

task<> recurse_deeply(comm) {
  const int depth = co_await depth_of(100'000);
  CHECK(depth == 100'000);
}

task<> nest(int levels, bool sleeps, bool& reached) {
  if (levels != 0) {
    co_await when_all(nest(levels - 1, sleeps, reached));
    co_return;
  }
  reached = true;
  if (sleeps) {
    co_await sleep_for(for_ever);
  }
}

task<> interrupt_once(const bool& condition) {
  while (!condition) {
    co_await yield();
  }
  throw interruption();
}

task<> nest_deeply(comm) {
  bool reached = false;
  co_await nest(20'000, false, reached);
  CHECK(reached);
  reached = false;
  check_interrupted(
      co_await as_result(when_all(nest(20'000, true, reached), interrupt_once(reached))));
}

void run_on_small_stack(task<> (*body)(comm)) {
  const auto start = [](void* argument) -> void* {
    CHECK_NOTHROW(run_here(*static_cast<decltype(body)*>(argument), {.workers = 1}));
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 * kib);
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &attributes, start, static_cast<void*>(&body)) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST_CASE("the stack stays flat") {
  SUBCASE("over a million ready tasks") { run_on_small_stack(await_many_ready_tasks); }
  SUBCASE("over a million arrived messages") { run_on_small_stack(await_many_arrived_messages); }
  SUBCASE("in deep recursion") { run_on_small_stack(recurse_deeply); }
  SUBCASE("when deeply nested when_all runs or is cancelled") { run_on_small_stack(nest_deeply); }
}

}  // namespace
}  // namespace cofab::test
