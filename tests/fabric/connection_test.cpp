// Connections as a job starts and ends.

#include "support/checks.hpp"

#include <algorithm>
#include <thread>

namespace cofab::test {
namespace {

task<> send_to_all(comm world) {
  std::vector<send_op> sends;
  std::vector<recv_message_op> receives;
  for (int peer = 0; peer < world.size(); ++peer) {
    sends.push_back(world.send(peer, data_tag, world.rank()));
    receives.push_back(world.recv(any_source, any_tag));
  }
  const auto all = co_await when_all(when_all(sends), when_all(receives));
  std::vector<int> heard(static_cast<std::size_t>(world.size()));
  for (const message& got : std::get<1>(all)) {
    CHECK(got.as<int>()[0] == got.status().source);
    ++heard.at(static_cast<std::size_t>(got.status().source));
  }
  CHECK(std::ranges::count(heard, 1) == world.size());
}

task<> pass_token(comm world, int laps) {
  const int next = (world.rank() + 1) % world.size();
  const int previous = (world.rank() + world.size() - 1) % world.size();
  int token = 0;
  for (int lap = 0; lap < laps; ++lap) {
    if (world.rank() != 0) {
      co_await world.recv(previous, data_tag, token);
    }
    co_await world.send(next, data_tag, token + 1);
    if (world.rank() == 0) {
      co_await world.recv(previous, data_tag, token);
    }
  }
  CHECK(token == (world.rank() == 0 ? laps : laps - 1) * world.size() + world.rank());
}

RANK_TEST("eight ranks find each other", .ranks = {8}) {
  SUBCASE("when all send to all as their first act") {
    with_runtime(send_to_all);
    with_runtime(send_to_all);
  }
  SUBCASE("when they start one after another") {
    std::this_thread::sleep_for(this_rank() * 5 % 8 * 10ms);
    with_runtime(send_to_all);
  }
  SUBCASE("and pass a token, on however few cores") {
    with_runtime([](comm world) { return pass_token(world, 1000); });
  }
}

JOB_TEST("all send to all as their first act, in 200 launches" * slow(), .ranks = {8},
         .launches = 200) {
  co_await send_to_all(world);
}

void meet_and_leave() {
  runtime member;
  member.block_on(member.world().barrier());
}

void send_and_leave(std::size_t size) {
  runtime member;
  const comm world = member.world();
  if (world.rank() != 0) {
    member.block_on(world.send(0, data_tag, pattern(size)));
    return;
  }
  for (int peer = 1; peer < world.size(); ++peer) {
    const message got = member.block_on(world.recv(peer, data_tag));
    CHECK(got.bytes().size() == size);
    CHECK(has_pattern(got.bytes()));
  }
}

/// A socket that is closed with unread data may discard what it has not yet sent.
void leave_with_unread_messages() {
  runtime member;
  const comm world = member.world();
  const int partner = world.rank() ^ 1;
  const bool leaver = world.rank() % 2 == 0;
  if (leaver) {
    member.block_on(check_transport(world, partner));
  }
  for (std::size_t i = 0; i < 10; ++i) {
    const result<> sent =
        member.block_on(as_result(world.send(partner, data_tag, pattern(10'000, i))));
    CHECK((sent || (!leaver && sent.error() == errc::peer_closed)));
  }
  for (std::size_t i = 0; i < 10 && !leaver; ++i) {
    const message got = member.block_on(world.recv(partner, data_tag));
    CHECK(has_pattern(got.bytes(), i));
  }
}

RANK_TEST("a rank may leave straight after its last operation", .ranks = {4}) {
  SUBCASE("a barrier") {
    for (int round = 0; round < 10; ++round) {
      meet_and_leave();
    }
  }
  SUBCASE("a send to a rank that it had never contacted") {
    for (const std::size_t size : {std::size_t{0}, std::size_t{30'000}, large}) {
      send_and_leave(size);
    }
  }
  SUBCASE("a send to a rank whose messages it has not read") { leave_with_unread_messages(); }
}

RANK_TEST("a job starts, meets and ends, in 2,000 launches" * slow(), .ranks = {4},
          .launches = 2000) {
  meet_and_leave();
}

}  // namespace
}  // namespace cofab::test
