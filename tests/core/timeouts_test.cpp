#include "support/checks.hpp"

namespace cofab::test {
namespace {

task<> check_nothing_came_before_signal(comm world, int from) {
  const message next = co_await world.recv(from, any_tag);
  CHECK(next.status().tag == signal_tag);
}

JOB_TEST("a send that times out is withdrawn without the peer's help, and never delivered",
         .environment = {"COFAB_WORKERS=1"}) {
  const buffer big = blank(large);
  bool connected = true;
  SUBCASE("before first contact") { connected = false; }
  SUBCASE("on an open link") { co_await world.barrier(); }
  if (world.rank() == 0) {
    co_await serve_until("not polling");
    check_error(co_await as_result(with_timeout(world.ssend(1, data_tag, 1), 2ms)), errc::timed_out,
                1);
    check_error(co_await as_result(with_timeout(world.send(1, data_tag, big), 2ms)),
                errc::timed_out, 1);
    if (!connected) {
      check_error(co_await as_result(with_timeout(world.send(1, data_tag, 1), 2ms)),
                  errc::timed_out, 1);
    }
    announce("withdrawn");
    co_await world.send(1, signal_tag, nothing);
  } else {
    announce("not polling");
    block_until("withdrawn");
    co_await check_nothing_came_before_signal(world, 0);
  }
}

TASK_TEST("a synchronous send to oneself that times out is gone") {
  check_error(co_await as_result(with_timeout(world.ssend(0, data_tag, 1), 1ms)), errc::timed_out,
              0);
  co_await world.send(0, signal_tag, nothing);
  co_await check_nothing_came_before_signal(world, 0);
}

JOB_TEST("a collective that times out fails on a rank that waits, and on one that comes late",
         .ranks = {3}) {
  if (world.rank() == 0) {
    check_error(co_await as_result(with_timeout(world.barrier(), 5ms)), errc::timed_out, 0,
                "barrier");
  } else if (world.rank() == 1) {
    check_error(co_await as_result(world.barrier()), errc::cancelled, 0, "barrier");
    announce("failed");
  } else {
    co_await serve_until("failed");
    co_await world.recv(0, signal_tag, nothing);
    check_error(co_await as_result(world.barrier()), errc::cancelled, 0, "barrier");
  }
  if (world.rank() == 0) {
    co_await world.send(2, signal_tag, nothing);
  }
  co_await world.barrier();
}

JOB_TEST("a collective that times out frees a rank that only waits to send to an absent one",
         .ranks = {3}, .environment = {"COFAB_WORKERS=1"}) {
  if (world.rank() == 2) {
    block_until("failed");
    check_error(co_await as_result(world.barrier()), errc::cancelled, 1);
    co_return;
  }
  co_await world.connect(1 - world.rank());
  if (world.rank() == 1) {
    check_error(co_await as_result(with_timeout(world.barrier(), 20ms)), errc::timed_out, 1);
  } else {
    check_error(co_await as_result(world.barrier()), errc::cancelled, 1);
    announce("failed");
  }
}

}  // namespace
}  // namespace cofab::test
