#include "support/checks.hpp"

#include <atomic>
#include <memory>
#include <thread>

namespace cofab::test {
namespace {

task<> count_after_yield(std::atomic<int>& count) {
  co_await yield();
  ++count;
}

task<> spawn_tree(scope& within, int depth, std::atomic<int>& count) {
  ++count;
  if (depth != 0) {
    within.spawn(spawn_tree, within, depth - 1, count);
    within.spawn(spawn_tree, within, depth - 1, count);
  }
  co_return;
}

task<std::unique_ptr<int>> boxed_later(int value) {
  co_await sleep_for(1ms);
  co_return std::make_unique<int>(value);
}

TASK_TEST("a scope ends only after 100,000 spawned tasks have") {
  std::atomic<int> count = 0;
  const auto body = [](scope& within, std::atomic<int>& shared) -> task<> {
    for (int i = 0; i < 100'000; ++i) {
      within.spawn(count_after_yield(shared));
    }
    co_return;
  };
  co_await with_scope(body, count);
  CHECK(count == 100'000);
}

TASK_TEST("children may spawn, to any depth") {
  std::atomic<int> count = 0;
  co_await with_scope(spawn_tree, 12, count);
  CHECK(count == 8191);

  const auto chain = [](scope& within, auto self, int left, std::atomic<int>& shared) -> task<> {
    ++shared;
    if (left != 0) {
      within.spawn(self, within, self, left - 1, shared);
    }
    co_return;
  };
  count = 0;
  co_await with_scope(chain, chain, 50'000, count);
  CHECK(count == 50'001);
}

TASK_TEST("spawn keeps its callable and temporary arguments alive, and no longer") {
  const auto owned = std::make_shared<std::string>("a text too long for the small buffer");
  std::string seen;
  const auto body = [](scope& within, std::shared_ptr<std::string> text,
                       std::string& out) -> task<> {
    // NOLINTNEXTLINE(cppcoreguidelines-avoid-capturing-lambda-coroutines): that is the point.
    const auto child = [text, &out](const std::string& suffix) -> task<> {
      co_await sleep_for(1ms);
      out = *text + suffix;
    };
    within.spawn(child, std::string(30, '!'));
    co_return;
  };
  co_await with_scope(body, owned, seen);
  CHECK(seen == *owned + std::string(30, '!'));
  CHECK(owned.use_count() == 1);
}

TASK_TEST("a body that is not a coroutine may spawn") {
  std::atomic<int> count = 0;
  co_await with_scope([&count](scope& within) {
    within.spawn(count_after_yield(count));
    return count_after_yield(count);
  });
  CHECK(count == 2);
}

TASK_TEST("spawned operations start in order") {
  const auto body = [](scope& within, comm self) -> task<> {
    for (int i = 0; i < 100; ++i) {
      within.spawn(self.send(0, data_tag, int{i}));
    }
    co_await self.send(0, data_tag, 100);
  };
  co_await with_scope(body, world);
  for (int i = 0; i <= 100; ++i) {
    int value = -1;
    co_await world.recv(0, data_tag, value);
    CHECK(value == i);
  }
}

TASK_TEST("a handle yields the result once, during the scope or after it") {
  std::optional<spawned<std::unique_ptr<int>>> late;
  const auto body = [](scope& within, decltype(late)& kept) -> task<> {
    auto early = within.spawn(boxed_later(1));
    kept = within.spawn(boxed_later, 2);
    const auto value = co_await early;
    CHECK(*value == 1);
    check_error(co_await as_result(early), errc::invalid_argument, -1, "awaited before");
  };
  co_await with_scope(body, late);
  CHECK(late->done());
  const auto value = co_await *late;
  CHECK(*value == 2);
}

TASK_TEST("a wait for a handle can time out without disturbing the child") {
  event go;
  const auto body = [](scope& within, event& signal) -> task<> {
    auto child = within.spawn(signal.wait());
    check_error(co_await as_result(with_timeout(child, 1ms)), errc::timed_out);
    CHECK_FALSE(child.done());
    signal.set();
    co_await child;
  };
  co_await with_scope(body, go);
}

TASK_TEST("the first failure cancels the body and the other children, and is thrown") {
  std::error_code sibling;
  std::error_code in_body;
  const auto body = [](scope& within, std::error_code& first, std::error_code& second) -> task<> {
    within.spawn(record(sleep_for(for_ever), first));
    within.spawn(interrupt());
    co_await record(sleep_for(for_ever), second);
  };
  check_interrupted(co_await as_result(with_scope(body, sibling, in_body)));
  CHECK(sibling == errc::cancelled);
  CHECK(in_body == errc::cancelled);
}

TASK_TEST("cancel ends all that is or will be spawned, and the scope returns normally") {
  std::array<std::error_code, 3> endings;
  const auto body = [](scope& within, decltype(endings)& ended) -> task<> {
    within.spawn(record(sleep_for(for_ever), ended[0]));
    within.cancel();
    within.spawn(record(yield(), ended[1]));
    co_await record(yield(), ended[2]);
    co_await sleep_for(for_ever);
  };
  co_await with_scope(body, endings);
  for (const std::error_code& ending : endings) {
    CHECK(ending == errc::cancelled);
  }
}

TASK_TEST("cancel does not hide another failure") {
  const auto body = [](scope& within) -> task<> {
    within.cancel();
    throw interruption();
    co_return;
  };
  check_interrupted(co_await as_result(with_scope(body)));
}

TASK_TEST("cancelling a scope from outside reaches its children, and is not swallowed") {
  const auto body = [](scope& within) -> task<> {
    within.spawn(sleep_for(for_ever));
    co_return;
  };
  check_error(co_await as_result(with_timeout(with_scope(body), 1ms)), errc::timed_out);
}

TASK_TEST("a plain thread may spawn and cancel") {
  std::atomic<int> count = 0;
  std::jthread outsider;
  const auto body = [](scope& within, std::jthread& thread, std::atomic<int>& shared) -> task<> {
    thread = std::jthread([&within, &shared] {
      for (int i = 0; i < 100; ++i) {
        within.spawn(count_after_yield(shared));
      }
      while (shared != 100) {
        std::this_thread::yield();
      }
      within.cancel();
    });
    co_await sleep_for(for_ever);
  };
  co_await with_scope(body, outsider, count);
  CHECK(count == 100);
}

}  // namespace
}  // namespace cofab::test
