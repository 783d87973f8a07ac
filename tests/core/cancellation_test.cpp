// Cancelled sends and receives: nothing is lost, and nothing cancelled is delivered.

#include "support/checks.hpp"

#include <array>

namespace cofab::test {
namespace {

constexpr std::array<std::size_t, 3> sizes{8, 30'000, large};

task<> cancel_unmatched_receives(comm world) {
  const int peer = 1 - world.rank();
  buffer untouched = blank(large);
  check_interrupted(co_await as_result(when_all(world.recv(peer, data_tag, untouched),
                                                world.recv(any_source, any_tag, untouched),
                                                world.recv(any_source, data_tag), interrupt())));
  co_await world.barrier();
  const auto both =
      co_await when_all(world.send(peer, data_tag, pattern(large)), world.recv(peer, data_tag));
  CHECK(has_pattern(std::get<1>(both).bytes()));
  CHECK(is_blank(untouched));
}

/// The last message is the only one that may arrive.
task<> withdraw_from_blocked_peer(comm world) {
  if (world.rank() == 0) {
    block_until("blocked");
    check_interrupted(co_await as_result(when_all(
        world.ssend(1, data_tag, 1), world.send(1, data_tag, pattern(large)), interrupt())));
    announce("withdrawn");
    co_await world.send(1, data_tag, 2);
    co_return;
  }
  announce("blocked");
  block_until("withdrawn");
  int got = 0;
  co_await world.recv(0, data_tag, got);
  CHECK(got == 2);
}

task<> withdraw_from_oneself(comm world) {
  const int self = world.rank();
  check_interrupted(co_await as_result(
      when_all(world.ssend(self, data_tag, 1), world.send(self, data_tag, pattern(large)),
               world.send(self, signal_tag, nothing), interrupt_on_signal(world, self))));
  int got = 0;
  co_await when_all(world.recv(self, data_tag, got), world.send(self, data_tag, 2));
  CHECK(got == 2);
}

task<> reassign_after_cancelling(comm world) {
  const int self = world.rank();
  int got = 0;
  send_op sending = world.ssend(self, signal_tag, 1);
  recv_op receiving = world.recv(self, data_tag, got);
  check_interrupted(co_await as_result(when_all(sending, receiving, interrupt())));
  sending = world.ssend(self, data_tag, 2);
  receiving = world.recv(self, data_tag, got);
  co_await when_all(sending, receiving);
  CHECK(got == 2);
}

JOB_TEST("a cancelled operation leaves no trace") {
  SUBCASE("in the variable that held it") { co_await reassign_after_cancelling(world); }
  SUBCASE("receives that nothing has matched") { co_await cancel_unmatched_receives(world); }
  SUBCASE("sends that wait for a connection") { co_await withdraw_from_blocked_peer(world); }
  SUBCASE("sends to oneself") { co_await withdraw_from_oneself(world); }
}

task<> block_then_interrupt(std::string_view event) {
  block_until(event);
  co_await interrupt();
}

task<> announce_after_yield(std::string_view event) {
  co_await yield();
  announce(event);
}

/// Rank 1 matches an ssend, and rank 0 withdraws it before it has heard of that.
task<> withdraw_matched_send(comm world) {
  check_interrupted(
      co_await as_result(when_all(world.ssend(1, data_tag, 1), world.send(1, signal_tag, nothing),
                                  block_then_interrupt("matched"))));
}

task<> regain_place(comm world) {
  if (world.rank() == 0) {
    co_await withdraw_matched_send(world);
    co_await when_all(world.send(1, data_tag, 2), world.send(1, data_tag, 3));
    co_return;
  }
  co_await world.recv(0, signal_tag, nothing);
  int first = 0;
  int second = 0;
  co_await when_all(world.recv(any_source, any_tag, first), world.recv(0, data_tag, second),
                    announce_after_yield("matched"));
  CHECK(first == 2);
  CHECK(second == 3);
}

task<> cancel_both_sides(comm world) {
  if (world.rank() == 0) {
    co_await withdraw_matched_send(world);
    block_until("cancelled");
    co_return;
  }
  co_await world.recv(0, signal_tag, nothing);
  int got = 0;
  const auto both =
      co_await when_all(as_result(when_all(world.recv(0, data_tag, got), interrupt())),
                        announce_after_yield("matched"));
  check_interrupted(std::get<0>(both));
  CHECK(got == 0);
  announce("cancelled");
}

JOB_TEST("a send can be withdrawn without the peer's help", .environment = {"COFAB_WORKERS=1"}) {
  co_await check_exchange(world, 1 - world.rank());
  SUBCASE("while the peer is blocked") { co_await withdraw_from_blocked_peer(world); }
  SUBCASE("and a receive that had matched it regains its place") { co_await regain_place(world); }
  SUBCASE("and a cancelled receive that had matched it ends") { co_await cancel_both_sides(world); }
}

task<> interrupt_after_yields(std::size_t yields) {
  for (; yields != 0; --yields) {
    co_await yield();
  }
  throw interruption();
}

task<> race_receives(comm world, std::size_t rounds) {
  for (std::size_t round = 0; round < rounds; ++round) {
    const std::size_t size = sizes[round % sizes.size()];
    if (world.rank() == 0) {
      co_await world.recv(1, signal_tag, nothing);
      co_await world.send(1, data_tag, pattern(size, round));
      continue;
    }
    buffer got = blank(size);
    std::error_code ending;
    co_await world.send(0, signal_tag, nothing);
    check_interrupted(co_await as_result(when_all(record(world.recv(0, data_tag, got), ending),
                                                  interrupt_after_yields(round % 100))));
    if (ending) {
      CHECK(ending == errc::cancelled);
      CHECK(is_blank(got));
      co_await world.recv(0, data_tag, got);
    }
    CHECK(has_pattern(got, round));
  }
}

/// Each attempt is followed by a message that says whether it was delivered.
task<> race_sends(comm world, std::size_t rounds) {
  for (std::size_t round = 0; round < rounds; ++round) {
    const std::size_t size = sizes[round % sizes.size()];
    if (world.rank() == 0) {
      std::error_code ending;
      co_await world.recv(1, signal_tag, nothing);
      check_interrupted(co_await as_result(
          when_all(record(world.ssend(1, data_tag, pattern(size, round)), ending),
                   interrupt_after_yields(round % 100))));
      CHECK((!ending || ending == errc::cancelled));
      co_await world.send(1, signal_tag, !ending);
      continue;
    }
    buffer got = blank(size);
    const auto both =
        co_await when_all(world.recv(0, any_tag, got), world.send(0, signal_tag, nothing));
    if (std::get<0>(both).tag == data_tag) {
      CHECK(has_pattern(got, round));
      bool delivered = false;
      co_await world.recv(0, signal_tag, delivered);
      CHECK(delivered);
    } else {
      CHECK(got[0] == std::byte{0});
      CHECK(is_blank(std::span(got).subspan(1)));
    }
  }
}

JOB_TEST("a cancellation that races with a transfer wins or loses entirely") {
  SUBCASE("of the receive") { co_await race_receives(world, 600); }
  SUBCASE("of the send") { co_await race_sends(world, 600); }
}

JOB_TEST("100,000 cancellations race with transfers" * slow(), .deadline = 1800s) {
  SUBCASE("of the receive") { co_await race_receives(world, 100'000); }
  SUBCASE("of the send") { co_await race_sends(world, 100'000); }
}

}  // namespace
}  // namespace cofab::test
