#include "support/checks.hpp"

#include <cofab/asio.hpp>

#include <asio/bind_cancellation_slot.hpp>
#include <asio/bind_executor.hpp>
#include <asio/co_spawn.hpp>
#include <asio/detached.hpp>
#include <asio/experimental/awaitable_operators.hpp>
#include <asio/io_context.hpp>
#include <asio/local/connect_pair.hpp>
#include <asio/local/stream_protocol.hpp>
#include <asio/read.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/use_future.hpp>
#include <asio/version.hpp>
#include <asio/write.hpp>
#if ASIO_VERSION >= 102300
#include <asio/deferred.hpp>
#else
#include <asio/experimental/deferred.hpp>
#endif

#include <ctime>
#include <latch>
#include <thread>

namespace cofab::test {
namespace {

#if ASIO_VERSION >= 102300
using asio::deferred;
#else
using asio::experimental::deferred;
#endif
using asio::use_awaitable;
using local_socket = asio::local::stream_protocol::socket;

void rethrow(const std::exception_ptr& failure) {
  if (failure) {
    std::rethrow_exception(failure);
  }
}

/// Runs a coroutine of either kind with nothing but `io_context::run`.
void run_on(asio::io_context& io, asio::awaitable<void> body) {
  bool ended = false;
  asio::co_spawn(io, std::move(body), [&](const std::exception_ptr& failure) {
    ended = true;
    rethrow(failure);
  });
  io.run();
  CHECK(ended);
}

asio::awaitable<void> await_task(runtime& rt, task<> body) {
  co_await async(rt, std::move(body), use_awaitable);
}

asio::awaitable<void> ping_pong(runtime& rt, int lane, int rounds) {
  const comm world = rt.world();
  const int other = 1 - world.rank();
  for (int round = 0; round < rounds; ++round) {
    std::vector<int> data(round % 50 == 0 ? 100'000 : 1, world.rank() == 0 ? round : -1);
    if (world.rank() == 0) {
      co_await async(rt, world.send(other, tag{lane}, data), use_awaitable);
    }
    const status got = co_await async(rt, world.recv(other, tag{lane}, data), use_awaitable);
    CHECK(got == status{other, tag{lane}, data.size() * sizeof(int)});
    CHECK(data.back() == round);
    if (world.rank() == 1) {
      co_await async(rt, world.send(other, tag{lane}, data), use_awaitable);
    }
  }
}

asio::awaitable<void> use_other_modes(runtime& rt) {
  const comm world = rt.world();
  const int other = 1 - world.rank();
  int value = -1;
  const persistent_recv_handle recv = world.persistent_recv(other, data_tag, value);
  co_await async(rt, world.ready(other), use_awaitable);
  for (int i = 0; i < 3; ++i) {
    co_await async(rt, world.bsend(other, data_tag, int{i}), use_awaitable);
  }
  co_await async(rt, world.flush(), use_awaitable);
  for (int i = 0; i < 2; ++i) {
    co_await async(rt, recv, use_awaitable);
    CHECK(value == i);
  }
  const status seen = co_await async(rt, world.probe(other, data_tag), use_awaitable);
  const std::optional<status> got =
      co_await async(rt, world.try_recv(other, data_tag, value), use_awaitable);
  CHECK(got == seen);
  CHECK(value == 2);
}

asio::awaitable<void> race_with_timer(runtime& rt) {
  using namespace asio::experimental::awaitable_operators;
  const comm world = rt.world();
  asio::steady_timer timer(co_await asio::this_coro::executor, 50ms);
  int value = -1;
  const auto winner = co_await (async(rt, world.recv(0, data_tag, value), use_awaitable) ||
                                timer.async_wait(use_awaitable));
  CHECK(winner.index() == 1);
  co_await async(rt, world.send(0, data_tag, 5), use_awaitable);
  int later = -1;
  co_await async(rt, world.recv(0, data_tag, later), use_awaitable);
  CHECK(value == -1);
  CHECK(later == 5);
}

asio::awaitable<int> asio_sleep(std::chrono::milliseconds length) {
  asio::steady_timer timer(co_await asio::this_coro::executor, length);
  co_await timer.async_wait(use_awaitable);
  co_return 3;
}

task<> use_sockets(asio::io_context& io) {
  local_socket near(io);
  local_socket far(io);
  asio::local::connect_pair(near, far);
  const std::string sent(1 << 20, 'x');
  std::string got(sent.size(), ' ');

  check_error(
      co_await as_result(with_timeout(asio::async_read(far, asio::buffer(got), use_task), 2ms)),
      errc::timed_out);
  const auto sizes = co_await when_all(asio::async_write(near, asio::buffer(sent), use_task),
                                       asio::async_read(far, asio::buffer(got), use_task));
  CHECK(sizes == std::tuple(sent.size(), sent.size()));
  CHECK(got == sent);
  CHECK(detail::current_worker() != nullptr);

  near.close();
  const auto ended = co_await as_result(far.async_read_some(asio::buffer(got), use_task));
  CHECK(ended.error() == asio::error::eof);

  const int value = co_await asio::co_spawn(io, asio_sleep(1ms), use_task);
  CHECK(value == 3);
  check_error(co_await as_result(with_timeout(asio::co_spawn(io, asio_sleep(1h), use_task), 2ms)),
              errc::timed_out);
}

task<> wait_on_timer(asio::io_context& io, event& waiting, std::error_code& ending) {
  asio::steady_timer timer(io, 1h);
  waiting.set();
  co_await record(timer.async_wait(use_task), ending);
}

TEST_CASE("a callback runs once, on its own executor, and never inside the call") {
  runtime rt;
  asio::io_context io;
  const auto serial = asio::make_strand(io);
  int calls = 0;
  async(rt, at_once(4),
        asio::bind_executor(serial, [&, only_movable = std::make_unique<int>()](
                                        const std::exception_ptr& failure, int value) {
          CHECK(serial.running_in_this_thread());
          CHECK(detail::current_worker() == nullptr);
          CHECK_FALSE(failure);
          calls += value;
        }));
  CHECK(calls == 0);
  io.run();
  CHECK(calls == 4);
}

TEST_CASE("a future needs no context, and carries the result or the error") {
  runtime rt;
  int value = 0;
  auto received = async(rt, rt.world().recv(0, data_tag, value), asio::use_future);
  async(rt, sleep_for(2ms), asio::use_future).get();
  async(rt, rt.world().send(0, data_tag, 8), asio::use_future).get();
  CHECK(received.get().bytes == sizeof value);
  CHECK(value == 8);
  check_error(
      outcome_of([&] { async(rt, rt.world().send(3, data_tag, 1), asio::use_future).get(); }),
      errc::invalid_argument, 3);
}

TEST_CASE("a deferred operation starts only when it is given a token") {
  runtime rt;
  const comm world = rt.world();
  auto later = async(rt, world.send(0, data_tag, 1), deferred);
  rt.block_on(world.send(0, data_tag, 2));
  std::move(later)(asio::use_future).get();
  int first = 0;
  rt.block_on(world.recv(0, data_tag, first));
  CHECK(first == 2);
}

TEST_CASE("a receive that loses a race with a timer leaves the message for the next") {
  runtime rt;
  asio::io_context io;
  run_on(io, race_with_timer(rt));
}

TEST_CASE("a task accepts only terminal cancellation, and a receive any") {
  runtime rt;
  asio::io_context io;
  asio::cancellation_signal signal;
  std::error_code ending;
  const auto handler = asio::bind_cancellation_slot(
      signal.slot(), asio::bind_executor(io, [&](const std::exception_ptr& failure, auto&&...) {
        ending = detail::outcome(failure).error();
      }));
  const auto run_with = [&](auto awaitable, asio::cancellation_type type) {
    async(rt, std::move(awaitable), handler);
    signal.emit(type);
    io.restart();
    io.run();
    return ending;
  };
  const auto nap = [](std::chrono::milliseconds length) -> task<> { co_await sleep_for(length); };
  CHECK_FALSE(run_with(nap(5ms), asio::cancellation_type::total));
  CHECK(run_with(nap(1h), asio::cancellation_type::terminal) == errc::cancelled);
  CHECK(run_with(rt.world().recv(0, data_tag), asio::cancellation_type::total) == errc::cancelled);
  signal.emit(asio::cancellation_type::terminal);
}

TEST_CASE("a handler that throws leaves the other operations running") {
  runtime rt;
  asio::io_context io;
  bool second_ran = false;
  async(rt, yield(),
        asio::bind_executor(io, [](const std::exception_ptr&) { throw interruption(); }));
  async(rt, sleep_for(5ms),
        asio::bind_executor(io, [&](const std::exception_ptr&) { second_ran = true; }));
  CHECK_THROWS_AS(io.run(), interruption);
  io.run();
  CHECK(second_ran);
}

TEST_CASE("operations start in the order that a thread initiated them") {
  runtime rt;
  const comm world = rt.world();
  asio::io_context io;
  const auto handler = asio::bind_executor(io, &rethrow);
  const auto compute = []() -> task<> { co_return std::this_thread::sleep_for(500us); };
  constexpr int rounds = 40;
  for (int round = 0; round < rounds; ++round) {
    async(rt, compute(), handler);
    async(rt, world.send(0, data_tag, 3 * round), handler);
    std::this_thread::sleep_for(round * 3us);
    async(rt, world.send(0, data_tag, 3 * round + 1), handler);
    rt.block_on(world.send(0, data_tag, 3 * round + 2));
  }
  io.run();
  for (int expected = 0; expected < 3 * rounds; ++expected) {
    int value = -1;
    rt.block_on(world.recv(0, data_tag, value));
    CHECK(value == expected);
  }
}

TEST_CASE("a handler that blocks does not stop the context's other threads") {
  runtime rt;
  asio::io_context io;
  std::latch second_ran(1);
  async(rt, yield(),
        asio::bind_executor(io, [&](const std::exception_ptr&) { second_ran.wait(); }));
  async(rt, sleep_for(5ms),
        asio::bind_executor(io, [&](const std::exception_ptr&) { second_ran.count_down(); }));
  const std::jthread other([&] { io.run(); });
  io.run();
  CHECK(second_ran.try_wait());
}

TEST_CASE("tasks use sockets, timers and Asio coroutines") {
  runtime rt;
  asio::io_context io;
  SUBCASE("on the context's own thread") { run_on(io, await_task(rt, use_sockets(io))); }
  SUBCASE("while two other threads run the context") {
    auto work = asio::make_work_guard(io);
    const std::jthread first([&] { io.run(); });
    const std::jthread second([&] { io.run(); });
    const auto ended = rt.block_on(as_result(use_sockets(io)));
    work.reset();
    CHECK(ended.message().empty());
  }
}

TEST_CASE("destroying a context ends what crosses the bridge, without calling handlers") {
  std::optional<runtime> rt(std::in_place);
  std::optional<asio::io_context> io(std::in_place);
  event waiting;
  std::error_code ending;
  bool called = false;
  const auto handler = asio::bind_executor(*io, [&](auto&&...) { called = true; });
  async(*rt, wait_on_timer(*io, waiting, ending), handler);
  async(*rt, rt->world().recv(0, data_tag), handler);
  while (!waiting.is_set()) {
    io->run_for(1ms);
  }
  SUBCASE("before the runtime") {
    io.reset();
    rt->block_on(when_all(rt->world().send(0, data_tag, 1), rt->world().recv(0, data_tag)));
  }
  SUBCASE("after the runtime") {
    rt.reset();
    io.reset();
  }
  CHECK(ending == errc::cancelled);
  CHECK_FALSE(called);
}

RANK_TEST("Asio coroutines exchange messages") {
  runtime rt;
  asio::io_context io;
  SUBCASE("with nothing but run") { run_on(io, ping_pong(rt, 0, 200)); }
  SUBCASE("in the other modes") { run_on(io, use_other_modes(rt)); }
  SUBCASE("on a context with several threads, beside a second context and block_on") {
    asio::io_context other;
    for (int lane = 0; lane < 3; ++lane) {
      asio::co_spawn(asio::make_strand(io), ping_pong(rt, 10 + lane, 100), rethrow);
    }
    const std::jthread first([&] { io.run(); });
    const std::jthread second([&] { io.run(); });
    const std::jthread third([&] { run_on(other, ping_pong(rt, 20, 100)); });
    for (int round = 0; round < 100; ++round) {
      rt.block_on(rt.world().barrier());
    }
  }
  rt.block_on(check_transport(rt.world(), 1 - this_rank()));
  rt.block_on(rt.world().barrier());
}

RANK_TEST("one thread serves a socket and messages, and sleeps while both are idle") {
  runtime rt;
  const comm world = rt.world();
  rt.block_on(world.barrier());
  if (world.rank() == 0) {
    block_until("socket served");
    std::this_thread::sleep_for(300ms);
    rt.block_on(world.send(1, data_tag, nothing));
    return;
  }
  asio::io_context io;
  local_socket near(io);
  local_socket far(io);
  asio::local::connect_pair(near, far);
  char letter = 0;
  asio::steady_timer later(io, 10ms);
  later.async_wait([&](auto) { near.send(asio::buffer("x", 1)); });
  std::clock_t idle_from = 0;
  far.async_read_some(asio::buffer(&letter, 1), [&](auto, auto) {
    announce("socket served");
    idle_from = std::clock();
  });
  async(rt, world.recv(0, data_tag, nothing),
        asio::bind_executor(io, [](const auto& failure, status) { rethrow(failure); }));
  io.run();
  CHECK(letter == 'x');
  // Spinning would use all of the 300 ms.
  CHECK(std::clock() - idle_from < CLOCKS_PER_SEC / 10);
}

}  // namespace
}  // namespace cofab::test
