// bsend and flush.

#include "support/checks.hpp"

#include <algorithm>
#include <random>

namespace cofab::test {
namespace {

/// The buffer budget for each peer in a small job, and its credit too.
constexpr std::size_t budget = mib;

struct letter {
  tag label;
  std::size_t size;
  int mode;
};

/// Stretches of like messages, which form runs, between others of every size and mode.
std::vector<letter> mixed_letters(std::uint32_t seed) {
  constexpr std::array<std::size_t, 13> sizes{0,   1,   4,   8,    8,      16,   24,
                                              127, 128, 129, 9000, 40'000, large};
  std::minstd_rand random(seed);
  std::vector<letter> letters;
  for (int stretch = 0; stretch < 120; ++stretch) {
    const letter next{tag{random() % 3}, sizes.at(random() % sizes.size()),
                      static_cast<int>(random() % 8)};
    const bool in_run = next.size <= 129 && next.mode > 1;
    letters.insert(letters.end(), in_run ? 1 + random() % 200 : 1, next);
  }
  return letters;
}

task<> send_letters(comm world, int to, std::vector<letter> letters) {
  for (std::size_t i = 0; i < letters.size(); ++i) {
    buffer data = pattern(letters[i].size, i);
    if (letters[i].mode == 0) {
      co_await world.send(to, letters[i].label, data);
    } else if (letters[i].mode == 1) {
      co_await world.ssend(to, letters[i].label, data);
    } else {
      co_await world.bsend(to, letters[i].label, data);
    }
    std::ranges::fill(data, std::byte{0xee});
  }
  co_await world.flush();
}

/// Changes its way of receiving every so often, in the middle of runs too.
task<> receive_letters(comm world, int from, std::vector<letter> letters) {
  buffer space(large);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < letters.size(); ++i) {
    const status expected{from, letters[i].label, letters[i].size};
    std::optional<status> got;
    const std::size_t way = i / 37 % 5;
    if (way == 0) {
      got = co_await world.recv(any_source, any_tag, space);
    } else if (way == 1) {
      got = co_await world.recv(from, letters[i].label, space);
    } else if (way == 2) {
      while (!got) {
        got = co_await world.try_recv(any_source, any_tag, space);
      }
    } else if (way == 3) {
      got = co_await world.probe(from, any_tag);
      co_await world.recv(any_source, got->tag, space);
    } else {
      const message whole = co_await world.recv(from, any_tag);
      got = whole.status();
      std::ranges::copy(whole.bytes(), space.begin());
    }
    wrong += got == expected && has_pattern(std::span(space).first(expected.bytes), i) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

task<> check_buffered_order(comm world, int peer) {
  co_await when_all(send_letters(world, peer, mixed_letters(7)),
                    receive_letters(world, peer, mixed_letters(7)));
}

task<> bsend_counters(comm world, int to, tag label, std::uint64_t count) {
  for (std::uint64_t i = 0; i < count; ++i) {
    co_await world.bsend(to, label, std::uint64_t{i});
  }
}

task<> receive_counters(comm world, source_filter from, tag label, std::uint64_t count) {
  std::uint64_t misplaced = 0;
  for (std::uint64_t i = 0; i < count; ++i) {
    std::uint64_t got = 0;
    co_await world.recv(from, label, got);
    misplaced += got != i ? 1 : 0;
  }
  CHECK(misplaced == 0);
}

task<> check_stored_runs(comm world, int peer) {
  const comm other = co_await world.dup();
  co_await bsend_counters(world, peer, tag{1}, 50);
  co_await bsend_counters(other, peer, tag{1}, 50);
  co_await bsend_counters(world, peer, tag{2}, 50);
  co_await world.bsend(peer, tag{3}, nothing);
  co_await world.recv(peer, tag{3}, nothing);

  for (std::uint64_t i = 0; i < 50; ++i) {
    std::array<std::uint64_t, 3> got{};
    co_await world.recv(peer, tag{2}, got[0]);
    co_await other.recv(any_source, any_tag, got[1]);
    if (i % 10 == 5) {
      std::array<std::uint32_t, 2> halves{0, 77};
      check_error(co_await as_result(world.recv(peer, tag{1}, halves[0])), errc::truncated, peer);
      CHECK(halves == std::array{static_cast<std::uint32_t>(i), 77U});
      got[2] = i;
    } else {
      co_await world.recv(peer, tag{1}, got[2]);
    }
    CHECK(got == std::array{i, i, i});
  }
}

/// A receive that is too short must fail even where the ones before it took the fast path.
task<> check_truncation_in_run(comm world, int peer) {
  co_await bsend_counters(world, peer, data_tag, 6);
  co_await world.bsend(peer, signal_tag, nothing);
  co_await world.recv(peer, signal_tag, nothing);
  co_await receive_counters(world, peer, data_tag, 2);
  std::array<std::uint32_t, 2> halves{0, 77};
  std::error_code ending;
  try {
    co_await world.recv(peer, data_tag, halves[0]);
  } catch (const error& thrown) {
    ending = thrown.code();
  }
  CHECK(ending == errc::truncated);
  CHECK(halves == std::array{2U, 77U});
  for (std::uint64_t i = 3; i < 6; ++i) {
    std::array<std::uint64_t, 2> roomy{0, 77};
    const status got = co_await world.recv(peer, data_tag, roomy);
    CHECK(got == status{peer, data_tag, 8});
    CHECK(roomy == std::array<std::uint64_t, 2>{i, 77});
  }
}

task<> check_recv_many(comm world, int peer) {
  constexpr std::uint64_t total = 5000;
  co_await bsend_counters(world, peer, data_tag, total);
  co_await world.bsend(peer, data_tag, std::uint32_t{1});
  co_await bsend_counters(world, peer, data_tag, 2);
  // Room for a hundred and a half.
  std::array<std::uint32_t, 201> space{};
  std::uint64_t next = 0;
  std::size_t calls = 0;
  for (; next < total; ++calls) {
    const many_status got = co_await world.recv_many(any_source, any_tag, space);
    CHECK(got == status{peer, data_tag, 8 * got.count});
    for (std::size_t i = 0; i < got.count; ++i) {
      CHECK(space.at(2 * i) == next++);
    }
  }
  CHECK(next == total);
  CHECK(calls < total / 4);
  const many_status other_size = co_await world.recv_many(peer, data_tag, space);
  CHECK(other_size.count == 1);
  CHECK(other_size.bytes == 4);
  check_error(co_await as_result(world.recv_many(peer, data_tag, space[0])), errc::truncated, peer);
  const many_status last = co_await world.recv_many(peer, data_tag, space);
  CHECK(last.count == 1);
  CHECK(space[0] == 1);
}

task<> check_both_send_first(comm world, int peer) {
  for (const std::size_t size : {large, 5 * budget}) {
    buffer data = pattern(size, size);
    co_await world.bsend(peer, data_tag, data);
    data = blank(size);
    co_await world.recv(peer, data_tag, data);
    CHECK(has_pattern(data, size));
    co_await world.flush();
  }
}

task<> check_temporaries(comm world, int peer) {
  std::vector<bsend_op> sends;
  for (int i = 0; i < 100; ++i) {
    // NOLINTNEXTLINE(performance-inefficient-vector-operation): growing moves them.
    sends.push_back(world.bsend(peer, data_tag, std::array{i, -i}));
  }
  sends.push_back(world.bsend(peer, data_tag, std::vector{100, -100}));
  sends.push_back(world.bsend(no_peer, data_tag, 1));
  co_await when_all(sends);
  for (int i = 0; i <= 100; ++i) {
    std::array<int, 2> got{};
    co_await world.recv(peer, data_tag, got);
    CHECK(got == std::array{i, -i});
  }
}

task<> check_lanes(comm world, int peer) {
  std::vector<task<>> lanes;
  for (int lane = 0; lane < 6; ++lane) {
    lanes.push_back(bsend_counters(world, peer, tag{lane}, 5000));
    lanes.push_back(receive_counters(world, any_source, tag{lane}, 5000));
  }
  co_await when_all(lanes);
}

task<> check_all_ways(comm world, int peer) {
  SUBCASE("order holds across sizes, modes and ways to receive") {
    co_await check_buffered_order(world, peer);
  }
  SUBCASE("stored messages are taken in any order of tags") {
    co_await check_stored_runs(world, peer);
    co_await check_truncation_in_run(world, peer);
  }
  SUBCASE("recv_many takes like ones together") { co_await check_recv_many(world, peer); }
  SUBCASE("both sides send first, even more than the budget") {
    co_await check_both_send_first(world, peer);
  }
  SUBCASE("temporaries move with their operations") { co_await check_temporaries(world, peer); }
  SUBCASE("many tasks send and receive") { co_await check_lanes(world, peer); }
}

JOB_TEST("buffered messages arrive as plain ones do") {
  co_await check_all_ways(world, 1 - world.rank());
}

TASK_TEST("the same holds for buffered messages to oneself") { co_await check_all_ways(world, 0); }

/// Sends from one buffer until the budget is spent, and returns how many were accepted.
task<std::size_t> spend_budget(comm world, int to, std::size_t size) {
  buffer data;
  for (std::size_t count = 0;; ++count) {
    data = pattern(size, count);
    const auto sent = co_await as_result(with_timeout(world.bsend(to, data_tag, data), 30ms));
    if (!sent) {
      check_error(sent, errc::timed_out, to);
      CHECK(count * (size + 256) >= budget);
      CHECK(count * size <= 2 * budget + size);
      co_return count;
    }
  }
}

/// The receiver blocks outside the library, or else polls without receiving.
task<> check_budget(comm world, std::size_t size, bool connected, bool polling) {
  if (connected) {
    co_await world.barrier();
  }
  if (world.rank() == 0) {
    const std::size_t count = co_await spend_budget(world, 1, size);
    announce("spent");
    co_await world.bsend(1, signal_tag, count);
    co_await world.flush();
    co_return;
  }
  if (polling) {
    co_await serve_until("spent");
  }
  block_until("spent");
  co_await receive_counted(world, size);
  const std::optional<status> cancelled_one = co_await world.try_probe(0, any_tag);
  CHECK(!cancelled_one);
}

/// The receiver wants the waiting message last, so only the budget can end its wait.
task<> check_wait_ends_with_budget(comm world, std::size_t size) {
  if (world.rank() == 0) {
    const std::size_t count = co_await spend_budget(world, 1, size);
    buffer data = pattern(size);
    co_await when_all(world.bsend(1, tag{8}, data), world.send(1, signal_tag, count));
    data = blank(size);
    co_await world.bsend(1, tag{9}, nothing);
    co_await world.flush();
    co_return;
  }
  std::size_t count = 0;
  co_await world.recv(0, signal_tag, count);
  for (; count != 0; --count) {
    co_await world.recv(0, data_tag);
  }
  co_await world.recv(0, tag{9}, nothing);
  const message waited = co_await world.recv(0, tag{8});
  CHECK(waited.bytes().size() == size);
  CHECK(has_pattern(waited.bytes()));
}

task<> check_flush_waits(comm world) {
  const comm other = co_await world.dup();
  buffer data = pattern(large);
  if (world.rank() == 1) {
    co_await serve_until("waited");
    co_await world.recv(0, data_tag, data);
    CHECK(has_pattern(data));
    co_await receive_counters(world, 0, data_tag, 1000);
    announce("received");
    co_return;
  }
  co_await world.bsend(1, data_tag, data);
  check_error(co_await as_result(with_timeout(world.flush(), 5ms)), errc::timed_out);
  check_error(co_await as_result(with_timeout(world.flush(1), 5ms)), errc::timed_out, 1);
  co_await when_all(other.flush(), world.flush(0), world.flush(no_peer));
  announce("waited");
  co_await bsend_counters(world, 1, data_tag, 1000);
  co_await world.flush();
  block_until("received");
}

/// The second message finds the budget spent. Rank 0 blocks outside the library after the flush.
task<> flush_behind_a_waiting_bsend(comm world) {
  buffer data = pattern(2 * mib);
  if (world.rank() == 0) {
    co_await when_all(world.bsend(1, data_tag, data), world.bsend(1, data_tag, data),
                      world.flush());
    block_until("received");
    co_return;
  }
  for (int left = 2; left != 0; --left) {
    co_await sleep_for(10ms);
    data = blank(data.size());
    co_await world.recv(0, data_tag, data);
    CHECK(has_pattern(data));
  }
  announce("received");
}

JOB_TEST("the budget bounds what is buffered, and flush settles it") {
  SUBCASE("also what still waits for it") { co_await flush_behind_a_waiting_bsend(world); }
  SUBCASE("before first contact") { co_await check_budget(world, 1000, false, false); }
  SUBCASE("when the link is full") { co_await check_budget(world, 1000, true, false); }
  SUBCASE("when credit is spent") { co_await check_budget(world, 20'000, true, true); }
  SUBCASE("with large messages") { co_await check_budget(world, large, true, true); }
  SUBCASE("a small one waits only for the budget") {
    co_await check_wait_ends_with_budget(world, 1000);
  }
  SUBCASE("and so does a large one") { co_await check_wait_ends_with_budget(world, large); }
  SUBCASE("after flush the peer needs nothing more") { co_await check_flush_waits(world); }
  SUBCASE("a loop runs through its budget again and again") {
    constexpr std::uint64_t count = 5 * budget / 8;
    if (world.rank() == 0) {
      co_await bsend_counters(world, 1, data_tag, count);
    } else {
      co_await world.probe(0, data_tag);
      co_await sleep_for(10ms);
      co_await receive_counters(world, 0, data_tag, count);
    }
  }
}

task<> count_turns(const bool& stop, int& turns) {
  while (!stop) {
    co_await yield();
    ++turns;
  }
}

task<> send_then_receive(comm world, const int& turns, bool& stop) {
  co_await bsend_counters(world, 0, data_tag, 200'000);
  // A suspension for each message, or for each hundred, would show here.
  CHECK(turns > 0);
  CHECK(turns < 2000);
  co_await world.bsend(0, signal_tag, nothing);
  co_await world.recv(0, signal_tag, nothing);
  const int before = turns;
  co_await receive_counters(world, any_source, data_tag, 200'000);
  CHECK(turns > before);
  stop = true;
}

TASK_TEST("loops of bsend and recv rarely suspend, yet let other tasks run", .workers = 1) {
  bool stop = false;
  int turns = 0;
  co_await when_all(send_then_receive(world, turns, stop), count_turns(stop, turns));
}

task<> cancel_own_loop(scope& around, comm world, int& sent) {
  for (;; ++sent) {
    if (sent == 10) {
      around.cancel();
    }
    co_await world.bsend(0, data_tag, sent);
  }
}

task<> spawn_own_loop(scope& around, comm world, int& sent) {
  around.spawn(cancel_own_loop(around, world, sent));
  co_return;
}

TASK_TEST("cancellation stops a loop of bsend that never waits", .workers = 1) {
  int sent = 0;
  static_cast<void>(co_await as_result(with_scope(spawn_own_loop, world, std::ref(sent))));
  CHECK(sent < 100'000);
  std::array<int, 1> got{};
  int received = 0;
  while (co_await world.try_recv(0, data_tag, got)) {
    ++received;
  }
  CHECK(received == sent);
}

task<> bsend_and_end(comm world, std::size_t size) {
  co_await bsend_counters(world, 1, data_tag, 1000);
  co_await world.bsend(1, data_tag, pattern(size));
  announce("ending");
}

task<> receive_late(comm world, std::size_t size) {
  block_until("ending");
  co_await receive_counters(world, 0, data_tag, 1000);
  // The sender cannot leave before its large message is taken, but it must not be waited for.
  check_error(co_await as_result(world.recv(0, signal_tag)), errc::peer_closed, 0);
  check_error(co_await as_result(world.send(0, signal_tag, nothing)), errc::peer_closed, 0);
  const message last = co_await world.recv(0, data_tag);
  CHECK(last.bytes().size() == size);
  CHECK(has_pattern(last.bytes()));
}

task<> deliver_at_exit(comm world, std::size_t size) {
  return world.rank() == 0 ? bsend_and_end(world, size) : receive_late(world, size);
}

task<> bsend_in_vain(comm world) {
  co_await world.barrier();
  for (int rank = 0; rank < world.size(); ++rank) {
    const auto sent = co_await as_result(world.bsend(rank, data_tag, pattern(large)));
    CHECK((sent || sent.error() == errc::peer_closed));
  }
}

RANK_TEST("what is buffered at exit is delivered, also to a rank that was never contacted") {
  runtime member;
  SUBCASE("small messages") { member.block_on(deliver_at_exit(member.world(), 100)); }
  SUBCASE("a large message") { member.block_on(deliver_at_exit(member.world(), 4 * mib)); }
  SUBCASE("and ranks leave though nobody receives") {
    member.block_on(bsend_in_vain(member.world()));
  }
}

}  // namespace
}  // namespace cofab::test
