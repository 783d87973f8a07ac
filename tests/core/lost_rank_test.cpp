// Rank 1 leaves or dies. Rank 0 depends on it, and then carries on with rank 2.

#include "support/checks.hpp"

#include <algorithm>

namespace cofab::test {
namespace {

constexpr int lost = 1;

using part = std::function<task<>(comm)>;

task<> do_nothing(comm) { co_return; }

task<> carry_on(comm world) {
  co_await check_transport(world, 2 - world.rank());
  co_await check_exchange(world, 2 - world.rank());
}

/// Rank 1 goes once its part is done: by leaving for `peer_closed`, by dying for `peer_failed`.
void play(errc way, const part& lost_part, const part& first_part,
          const part& last_part = do_nothing) {
  if (this_rank() != lost) {
    runtime member;
    member.block_on((this_rank() == 0 ? first_part : last_part)(member.world()));
    member.block_on(carry_on(member.world()));
  } else if (way == errc::peer_closed) {
    runtime member;
    member.block_on(lost_part(member.world()));
  } else {
    live_in_child([&] {
      runtime member;
      member.block_on(lost_part(member.world()));
      die();
    });
  }
}

task<> check_all_fail(comm world, errc way) {
  int value = 0;
  check_error(co_await as_result(world.recv(lost, data_tag, value)), way, lost, "rank 1");
  check_error(co_await as_result(world.recv(lost, any_tag)), way, lost, "recv");
  check_error(co_await as_result(world.send(lost, data_tag, value)), way, lost, "tag 1");
  check_error(co_await as_result(world.ssend(lost, data_tag, value)), way, lost, "ssend");
  check_error(co_await as_result(world.connect(lost)), way, lost, "connect");
  check_error(co_await as_result(world.bsend(lost, data_tag, value)), way, lost, "bsend");
  check_error(co_await as_result(world.probe(lost, data_tag)), way, lost, "probe");
  check_error(co_await as_result(world.try_recv(lost, data_tag)), way, lost, "try_recv");
  check_error(co_await as_result(world.ready(lost)), way, lost, "ready");
  CHECK(world.transport(lost).empty());
  CHECK(!world.pressure(lost).ready);
}

task<> go_on_signal(comm world) { co_await world.recv(0, signal_tag, nothing); }

task<> wait_in_every_way(comm world, errc way) {
  const auto all = co_await when_all(
      as_result(world.recv(lost, data_tag)), as_result(world.ssend(lost, data_tag, 1)),
      as_result(world.send(lost, data_tag, pattern(large))), world.send(lost, signal_tag, nothing));
  check_error(std::get<0>(all), way, lost);
  check_error(std::get<1>(all), way, lost);
  check_error(std::get<2>(all), way, lost);
  co_await check_all_fail(world, way);
}

task<> lose_buffered_messages(comm world, errc way) {
  const buffer data = pattern(8 * kib);
  co_await world.bsend(lost, data_tag, pattern(large));
  for (int i = 0; i < 150; ++i) {
    co_await world.bsend(lost, data_tag, data);
  }
  const auto all = co_await when_all(
      as_result(world.flush()), as_result(world.flush(lost)), as_result(world.ready(lost)),
      as_result(world.probe(lost, any_tag)), world.bsend(lost, signal_tag, nothing));
  check_error(std::get<0>(all), way, lost, "flush");
  check_error(std::get<1>(all), way, lost, "flush");
  check_error(std::get<2>(all), way, lost);
  check_error(std::get<3>(all), way, lost);
  // The loss has been reported, and does not spoil later flushes.
  co_await world.flush();
}

task<> send_last_words(comm world) {
  for (std::size_t i = 0; i < 20; ++i) {
    co_await world.send(0, data_tag, pattern(i * 1000, i));
  }
  co_await world.ssend(0, signal_tag, nothing);
  co_await go_on_signal(world);
}

task<> receive_last_words(comm world, errc way) {
  co_await world.recv(lost, signal_tag, nothing);
  co_await world.send(lost, signal_tag, nothing);
  check_error(co_await as_result(world.recv(lost, signal_tag)), way, lost);
  for (std::size_t i = 0; i < 20; ++i) {
    const message got =
        co_await world.recv(i % 2 == 0 ? source_filter(lost) : any_source, data_tag);
    CHECK(got.status() == status{lost, data_tag, i * 1000});
    CHECK(has_pattern(got.bytes(), i));
  }
  co_await check_all_fail(world, way);
}

task<> fail_collectives(comm world, errc way) {
  check_error(co_await as_result(world.barrier()), way, lost, "barrier");
  check_error(co_await as_result(world.dup()), way, lost, "dup");
}

void lose_a_rank(errc way) {
  SUBCASE("before first contact") {
    play(way, do_nothing, [way](comm world) { return check_all_fail(world, way); });
  }
  SUBCASE("while operations wait for it") {
    play(way, go_on_signal, [way](comm world) { return wait_in_every_way(world, way); });
  }
  SUBCASE("with messages buffered for it") {
    play(way, go_on_signal, [way](comm world) { return lose_buffered_messages(world, way); });
  }
  SUBCASE("after messages that nobody has received yet") {
    play(way, send_last_words, [way](comm world) { return receive_last_words(world, way); });
  }
  SUBCASE("instead of joining collectives") {
    const part survivor = [way](comm world) { return fail_collectives(world, way); };
    play(way, do_nothing, survivor, survivor);
  }
}

RANK_TEST("operations that need a lost rank fail and name it, and the others carry on",
          .ranks = {3}) {
  SUBCASE("it leaves") { lose_a_rank(errc::peer_closed); }
  SUBCASE("it dies") { lose_a_rank(errc::peer_failed); }
  SUBCASE("it exits without ever joining") {
    if (this_rank() != lost) {
      play(errc::peer_failed, do_nothing,
           [](comm world) { return check_all_fail(world, errc::peer_failed); });
    }
  }
}

constexpr std::size_t huge = 32 * mib;

task<> die_after_yields(int yields) {
  for (; yields != 0; --yields) {
    co_await yield();
  }
  die();
}

task<> die_on_signal(comm world, int yields) {
  co_await go_on_signal(world);
  co_await die_after_yields(yields);
}

task<> die_sending(comm world, int yields) {
  co_await when_all(world.send(0, data_tag, pattern(huge)), world.send(0, signal_tag, nothing),
                    die_on_signal(world, yields));
}

task<> receive_too_late(comm world) {
  co_await world.recv(lost, signal_tag, nothing);
  co_await world.send(lost, signal_tag, nothing);
  check_error(co_await as_result(world.recv(lost, signal_tag)), errc::peer_failed, lost);
  co_await check_all_fail(world, errc::peer_failed);
}

task<> receive_from_dying(comm world) {
  buffer got = blank(huge);
  co_await world.recv(lost, signal_tag, nothing);
  const auto both = co_await when_all(as_result(world.recv(lost, data_tag, got)),
                                      as_result(world.send(lost, signal_tag, nothing)));
  if (std::get<0>(both)) {
    CHECK(has_pattern(got));
  } else {
    check_error(std::get<0>(both), errc::peer_failed, lost);
  }
  std::ranges::copy(blank(huge), got.begin());
  co_await check_all_fail(world, errc::peer_failed);
  co_await sleep_for(20ms);  // Time in which a transport that had not let go would write.
  CHECK(is_blank(got));
}

task<> die_receiving(comm world, int yields) {
  co_await go_on_signal(world);
  co_await when_all(world.recv(0, data_tag), die_after_yields(yields));
}

task<> send_to_dying(comm world) {
  const auto both = co_await when_all(as_result(world.send(lost, data_tag, pattern(huge))),
                                      as_result(world.send(lost, signal_tag, nothing)));
  if (!std::get<0>(both)) {
    check_error(std::get<0>(both), errc::peer_failed, lost);
  }
  co_await check_all_fail(world, errc::peer_failed);
}

task<> stop_polling(comm world) {
  co_await go_on_signal(world);
  block_until("flooding");
}

task<> flood(comm world) {
  const buffer data = pattern(4000);
  std::vector<send_op> sends;
  sends.reserve(5000);
  for (int i = 0; i < 5000; ++i) {
    sends.push_back(world.send(lost, data_tag, data));
  }
  co_await world.ssend(lost, signal_tag, nothing);
  announce("flooding");
  check_error(co_await as_result(when_all(sends)), errc::peer_failed, lost);
}

RANK_TEST("a rank that dies in the middle of a transfer fails it, unless it was done",
          .ranks = {3}) {
  constexpr errc dies = errc::peer_failed;
  SUBCASE("a send that nothing has matched") {
    play(dies, [](comm world) { return die_sending(world, 0); }, receive_too_late);
  }
  SUBCASE("a send that has begun to move") {
    play(dies, [](comm world) { return die_sending(world, 1); }, receive_from_dying);
  }
  SUBCASE("a receive that has just matched") {
    play(dies, [](comm world) { return die_receiving(world, 0); }, send_to_dying);
  }
  SUBCASE("a receive that has begun to move") {
    play(dies, [](comm world) { return die_receiving(world, 3); }, send_to_dying);
  }
  SUBCASE("sends that fill the link") { play(dies, stop_polling, flood); }
}

task<> signal_once_lost(comm world) {
  check_error(co_await as_result(world.recv(lost, signal_tag)), errc::peer_failed, lost);
  co_await world.ssend(2, signal_tag, nothing);
}

task<> receive_from_anyone(comm world) {
  const auto both = co_await when_all(world.recv(any_source, data_tag), signal_once_lost(world));
  CHECK(std::get<0>(both).status().source == 2);
  // A death explains more than a departure does.
  check_error(co_await as_result(world.recv(any_source, any_tag)), errc::peer_failed, lost);

  int got = 0;
  co_await world.send(0, data_tag, 5);
  co_await world.recv(any_source, any_tag, got);
  CHECK(got == 5);
  check_error(co_await as_result(world.recv(any_source, data_tag)), errc::peer_failed, lost);
}

RANK_TEST("a wildcard receive fails only when no other rank is left", .ranks = {3}) {
  if (this_rank() == lost) {
    play(errc::peer_failed, do_nothing, do_nothing);
    return;
  }
  runtime member;
  if (this_rank() == 0) {
    member.block_on(receive_from_anyone(member.world()));
  } else {
    member.block_on(check_transport(member.world(), 0));
    member.block_on(go_on_signal(member.world()));
    member.block_on(member.world().send(0, data_tag, nothing));
  }
}

task<> announce_and_die(comm world) {
  co_await world.send(0, signal_tag, nothing);
  announce("blocked");
  block_until("matched");
  die();
}

RANK_TEST("a wildcard receive outlives a matched sender that dies before any data moves",
          .ranks = {3}, .environment = {"COFAB_WORKERS=1"}) {
  if (this_rank() == 1) {
    live_in_child([] {
      runtime rt;
      rt.block_on(when_all(rt.world().ssend(0, data_tag, 1), announce_and_die(rt.world())));
    });
    return;
  }
  runtime rt;
  const comm world = rt.world();
  if (this_rank() == 2) {
    rt.block_on(world.recv(0, signal_tag, nothing));
    rt.block_on(world.send(0, data_tag, 2));
    return;
  }
  const auto outlive = [](comm self) -> task<> {
    announce("matched");
    check_error(co_await as_result(self.recv(1, signal_tag, nothing)), errc::peer_failed, 1);
    co_await self.send(2, signal_tag, nothing);
  };
  rt.block_on(world.recv(1, signal_tag, nothing));
  rt.block_on(serve_until("blocked"));
  int value = 0;
  rt.block_on(when_all(world.recv(any_source, data_tag, value), outlive(world)));
  CHECK(value == 2);
}

}  // namespace
}  // namespace cofab::test
