// Mistakes get an error that says what was wrong, and the communicator stays usable.

#include "support/checks.hpp"

#include <limits>

namespace cofab::test {
namespace {

JOB_TEST("a mistake in an operation is an error, and the next exchange works") {
  const int peer = 1 - world.rank();
  int value = 5;

  SUBCASE("a rank out of range") {
    for (const int bad :
         {-1, 2, std::numeric_limits<int>::max(), std::numeric_limits<int>::min()}) {
      const std::string text = "rank " + std::to_string(bad);
      constexpr errc invalid = errc::invalid_argument;
      check_error(co_await as_result(world.send(bad, data_tag, value)), invalid, bad, text);
      check_error(co_await as_result(world.ssend(bad, data_tag, value)), invalid, bad, "size 2");
      check_error(co_await as_result(world.recv(bad, data_tag, value)), invalid, bad, "tag 1");
      check_error(co_await as_result(world.recv(bad, any_tag)), invalid, bad, "recv");
      check_error(co_await as_result(world.connect(bad)), invalid, bad, "connect");
      check_error(co_await as_result(world.bsend(bad, data_tag, 1)), invalid, bad, "bsend");
      check_error(co_await as_result(world.flush(bad)), invalid, bad, "flush");
      check_error(co_await as_result(world.ready(bad)), invalid, bad, "ready");
      check_error(co_await as_result(world.probe(bad, any_tag)), invalid, bad, "probe");
      check_error(co_await as_result(world.try_recv(bad, any_tag)), invalid, bad, "try_recv");
      check_error(outcome_of([&] { static_cast<void>(world.transport(bad)); }), invalid, bad);
      check_error(outcome_of([&] { static_cast<void>(world.pressure(bad)); }), invalid, bad);
      check_error(outcome_of([&] { static_cast<void>(world.persistent_send(bad, data_tag, 1)); }),
                  invalid, bad, "size 2");
      check_error(
          outcome_of([&] { static_cast<void>(world.persistent_recv(bad, any_tag, value)); }),
          invalid, bad, "size 2");
    }
  }
  SUBCASE("a bad rank among good operations") {
    check_error(co_await as_result(
                    when_all(world.recv(peer, data_tag, value), world.send(9, data_tag, nothing))),
                errc::invalid_argument, 9);
  }
  SUBCASE("a negative tag") {
    check_error(outcome_of([&] { static_cast<void>(tag{-value}); }), errc::invalid_argument, -1,
                "any_tag");
  }
  SUBCASE("awaiting an operation twice") {
    send_op send = world.send(peer, data_tag, 1);
    recv_op recv = world.recv(peer, data_tag, value);
    co_await when_all(send, recv);
    check_error(co_await as_result(send), errc::invalid_argument, peer, "awaited before");
    check_error(co_await as_result(recv), errc::invalid_argument, peer, "awaited before");
    co_await when_all(world.send(peer, data_tag, 2), world.recv(peer, data_tag, value));
    CHECK(value == 2);
  }
  SUBCASE("awaiting a bsend again in the middle of a loop") {
    co_await world.connect(peer);
    co_await world.bsend(peer, data_tag, 1);
    bsend_op second = world.bsend(peer, data_tag, 2);
    co_await second;
    std::error_code ending;
    co_await record<bsend_op&>(second, ending);
    CHECK(ending == errc::invalid_argument);
    for (const int expected : {1, 2}) {
      co_await world.recv(peer, data_tag, value);
      CHECK(value == expected);
    }
  }
  SUBCASE("awaiting an operation again that went through a range") {
    std::array<send_op, 1> sends{world.send(peer, data_tag, 1)};
    co_await when_all(when_all(sends), world.recv(peer, data_tag, value));
    check_error(co_await as_result(sends[0]), errc::invalid_argument, peer, "awaited before");
  }
  SUBCASE("awaiting an operation that has been moved from") {
    std::array<recv_op, 1> place{world.recv(peer, data_tag, value)};
    const recv_op moved = std::move(place[0]);
    check_error(co_await as_result(place[0]), errc::invalid_argument, peer, "moved from");
  }
  SUBCASE("awaiting an operation that is under way") {
    recv_op recv = world.recv(peer, data_tag, value);
    const auto all =
        co_await when_all(as_result(recv), as_result(recv), world.send(peer, data_tag, 1));
    CHECK(std::get<0>(all));
    CHECK(value == 1);
    check_error(std::get<1>(all), errc::invalid_argument, peer, "awaited before");
  }
  SUBCASE("an empty communicator") {
    const comm empty;
    CHECK(empty.size() == 0);
    check_error(co_await as_result(empty.send(0, data_tag, value)), errc::invalid_argument, 0);
    check_error(co_await as_result(empty.recv(any_source, any_tag)), errc::invalid_argument);
    check_error(co_await as_result(empty.flush()), errc::invalid_argument);
    check_error(co_await as_result(empty.barrier()), errc::invalid_argument, -1, "empty");
    check_error(co_await as_result(empty.dup()), errc::invalid_argument, -1, "empty");
  }
  co_await check_exchange(world, peer);
}

task<> use_foreign(comm world, comm foreign) {
  constexpr errc invalid = errc::invalid_argument;
  constexpr std::string_view text = "another runtime";
  check_error(co_await as_result(foreign.send(0, data_tag, 1)), invalid, 0, text);
  check_error(co_await as_result(foreign.recv(any_source, any_tag)), invalid, -1, text);
  check_error(outcome_of([&] { static_cast<void>(foreign.pressure(0)); }), invalid, 0, text);
  std::error_code ending;
  co_await record(foreign.flush(), ending);
  CHECK(ending == invalid);
  try {
    ending = {};
    co_await foreign.bsend(0, data_tag, 1);
  } catch (const error& thrown) {
    ending = thrown.code();
  }
  CHECK(ending == invalid);
  check_error(co_await as_result(foreign.barrier()), invalid, -1, text);
  co_await check_exchange(world, 0);
}

TEST_CASE("a communicator of another runtime is refused, even once that runtime is gone") {
  std::optional<runtime> first(std::in_place);
  const comm foreign = first->world();
  SUBCASE("while it lives") {}
  SUBCASE("afterwards") { first.reset(); }
  runtime second;
  second.block_on(use_foreign(second.world(), foreign));
  if (first) {
    first->block_on(check_exchange(foreign, 0));
  }
}

RANK_TEST("a second runtime in a rank is refused, and the first goes on") {
  runtime member;
  check_error(outcome_of([] { const runtime second; }), errc::handshake_refused, -1, "already");
  member.block_on(check_exchange(member.world(), 1 - this_rank()));
}

}  // namespace
}  // namespace cofab::test
