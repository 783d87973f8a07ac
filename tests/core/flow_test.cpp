// Long streams, and senders that run ahead of their receiver.

#include "support/checks.hpp"

#include <sys/resource.h>

#include <algorithm>

namespace cofab::test {
namespace {

/// Sequence numbers start just below their wrap, so this crosses it too.
task<> check_counters(comm world, std::uint32_t count) {
  std::vector<send_op> batch;
  std::uint32_t misplaced = 0;
  for (std::uint32_t i = 0; i < count; ++i) {
    if (world.rank() == 1) {
      std::uint32_t got = 0;
      co_await world.recv(0, data_tag, got);
      misplaced += got != i ? 1 : 0;
      continue;
    }
    batch.push_back(world.send(1, data_tag, std::uint32_t{i}));
    // Stretches of single sends alternate with batches.
    if (i % 8192 < 256 || batch.size() == 100) {
      co_await when_all(batch);
    }
  }
  co_await when_all(batch);
  CHECK(misplaced == 0);
}

task<> check_sender_slows(comm world) {
  constexpr std::size_t size = 8 * kib;
  constexpr std::size_t count = 3000;
  constexpr std::size_t most_ahead = 4 * mib / size;
  buffer data = pattern(size);
  if (world.rank() == 0) {
    for (std::size_t i = 0; i < count; ++i) {
      co_await world.send(1, data_tag, data);
      if (i == most_ahead) {
        CHECK(announced("receiving"));
      }
    }
    co_return;
  }
  co_await world.connect(0);
  co_await sleep_for(100ms);  // Time in which a sender without limit would run ahead.
  announce("receiving");
  for (std::size_t i = 0; i < count; ++i) {
    co_await world.recv(0, data_tag, data);
  }
  CHECK(has_pattern(data));
}

/// Credit that is not returned would turn these sends into ones that wait for their receive.
task<> check_credit_returns(comm world) {
  const int peer = 1 - world.rank();
  const buffer data = pattern(8 * kib);
  buffer too_short(8);
  for (int round = 0; round < 1000; ++round) {
    co_await world.send(peer, data_tag, data);
    if (round % 2 == 0) {
      co_await world.recv(peer, data_tag);
    } else {
      check_error(co_await as_result(world.recv(peer, data_tag, too_short)), errc::truncated, peer);
    }
  }
}

task<> check_last_first(comm world, std::size_t count, std::size_t size, bool buffered = false) {
  if (world.rank() == 0 && buffered) {
    std::vector<bsend_op> sends;
    sends.reserve(count);
    for (std::size_t i = 0; i < count; ++i) {
      sends.push_back(world.bsend(1, tag{i}, pattern(size, i)));
    }
    co_await when_all(sends);
    co_return;
  }
  if (world.rank() == 0) {
    std::vector<send_op> sends;
    sends.reserve(count);
    for (std::size_t i = 0; i < count; ++i) {
      sends.push_back(world.send(1, tag{i}, pattern(size, i)));
    }
    co_await when_all(sends);
    co_return;
  }
  const message last = co_await world.recv(0, tag{count - 1});
  CHECK(has_pattern(last.bytes(), count - 1));

  std::vector<recv_message_op> receives;
  for (std::size_t i = count - 1; i-- != 0;) {
    receives.push_back(world.recv(0, tag{i}));
  }
  const std::vector<message> rest = co_await when_all(receives);
  const auto intact = [&](const message& got) {
    return got.bytes().size() == size && has_pattern(got.bytes(), got.status().tag.value);
  };
  CHECK(std::ranges::all_of(rest, intact));
}

/// More large transfers at once than a link has slots for.
task<> check_many_large(comm world) {
  constexpr std::size_t count = 4500;
  const buffer data = pattern(66'000);
  if (world.rank() == 0) {
    std::vector<send_op> sends;
    sends.reserve(count);
    for (std::size_t i = 0; i < count; ++i) {
      sends.push_back(world.send(1, tag{i}, data));
    }
    co_await when_all(sends);
    co_return;
  }
  std::vector<recv_message_op> receives;
  for (std::size_t i = count; i-- != 0;) {
    receives.push_back(world.recv(0, tag{i}));
    if (i % 100 == 0) {
      const std::vector<message> some = co_await when_all(receives);
      CHECK(std::ranges::all_of(some, [&](const message& got) {
        return got.bytes().size() == data.size() && has_pattern(got.bytes());
      }));
    }
  }
}

JOB_TEST("a sender that runs ahead is held back without deadlock") {
  SUBCASE("200,000 counters arrive in order") { co_await check_counters(world, 200'000); }
  SUBCASE("a send loop slows to the receiver's pace") { co_await check_sender_slows(world); }
  SUBCASE("credit comes back") { co_await check_credit_returns(world); }
  SUBCASE("the last of 100,000 sends is taken first") {
    co_await check_last_first(world, 100'000, 8);
  }
  SUBCASE("the last of 50,000 buffered sends is taken first") {
    co_await check_last_first(world, 50'000, 8, true);
  }
  SUBCASE("the last of 4,500 large sends is taken first") { co_await check_many_large(world); }
}

JOB_TEST("2^20 counters arrive in order" * slow()) { co_await check_counters(world, 1U << 20); }

/// Every other rank sends `count` messages to rank 0 as fast as it can, which takes one sender's
/// after another's.
task<> check_flood(comm world, std::size_t count, std::size_t size) {
  buffer data = pattern(size);
  if (world.rank() != 0) {
    for (std::size_t i = 0; i < count; ++i) {
      std::memcpy(data.data(), &i, sizeof i);
      if (world.rank() % 2 == 0) {
        co_await world.send(0, data_tag, data);
      } else {
        co_await world.bsend(0, data_tag, data);
      }
    }
    co_return;
  }
  std::size_t misplaced = 0;
  for (int sender = 1; sender < world.size(); ++sender) {
    for (std::size_t i = 0; i < count; ++i) {
      co_await world.recv(sender, data_tag, data);
      misplaced += std::memcmp(data.data(), &i, sizeof i) != 0 ? 1 : 0;
    }
  }
  CHECK(misplaced == 0);
}

JOB_TEST("a flood of tiny messages from seven ranks loses none" * slow(), .ranks = {8}) {
  co_await check_flood(world, 200'000, 8);
}

JOB_TEST("a receiver flooded with 10 GB stays under 64 MiB" * slow(), .ranks = {4},
         .deadline = 1800s) {
  constexpr std::size_t size = 8000;
  co_await check_flood(world, 10'000'000'000 / 3 / size + 1, size);
  rusage usage{};
  REQUIRE(getrusage(RUSAGE_SELF, &usage) == 0);
  if (world.rank() == 0) {
    MESSAGE("the receiver's peak resident memory in KiB: ", usage.ru_maxrss);
    CHECK(static_cast<std::size_t>(usage.ru_maxrss) * kib < 64 * mib);
  }
}

// In the rest, rank 0 sends and rank 1 is slow.

constexpr std::size_t piece = 8 * kib;

task<> check_ready(comm world) {
  if (world.rank() == 1) {
    co_await serve_until("stalled");
    co_await receive_counted(world, piece);
    co_return;
  }
  CHECK(!world.pressure(1).ready);
  std::size_t count = 0;
  co_await world.ready(1);
  CHECK(world.pressure(1).ready);
  // No send that follows `ready` may wait for its receive.
  for (result<void> room; (room = co_await as_result(with_timeout(world.ready(1), 50ms)));
       ++count) {
    co_await world.send(1, data_tag, pattern(piece, count));
  }
  const back_pressure during = world.pressure(1);
  CHECK(during.rnr_events > 0);
  CHECK(during.stalled >= 40ms);
  announce("stalled");
  co_await when_all(world.ready(1), world.send(1, signal_tag, count));
  CHECK(world.pressure(1).stalled >= during.stalled);
  CHECK(world.pressure(0).rnr_events == 0);
}

/// Rank 1 is blocked, with its link full and our budget for it spent.
task<> check_others_go_on(comm world) {
  co_await world.barrier();
  if (world.rank() == 1) {
    block_until("done");
    co_await receive_counted(world, piece);
    co_return;
  }
  std::size_t count = 0;
  while (world.rank() == 0) {
    const auto sent =
        co_await as_result(with_timeout(world.bsend(1, data_tag, pattern(piece, count)), 20ms));
    if (!sent) {
      break;
    }
    ++count;
  }
  buffer data = pattern(large);
  for (int round = 0; round < 20; ++round) {
    if (world.rank() == 0) {
      co_await world.ready(2);
      co_await world.bsend(2, data_tag, data);
      co_await world.flush(2);
    } else {
      co_await world.recv(0, data_tag, data);
    }
  }
  co_await check_exchange(world, 2 - world.rank());
  if (world.rank() == 0) {
    CHECK(!world.pressure(1).ready);
    announce("done");
    co_await world.send(1, signal_tag, count);
  }
}

JOB_TEST("a sender can wait for room, and a slow peer holds up no other", .ranks = {3}) {
  SUBCASE("ready and the counters") {
    if (world.rank() != 2) {
      co_await check_ready(world);
    }
  }
  SUBCASE("a flood of tiny messages loses none") { co_await check_flood(world, 5000, 8); }
  SUBCASE("traffic to another rank") { co_await check_others_go_on(world); }
}

constexpr auto deadline = 30ms;

/// Sends until one gives up. Exactly those that succeeded must arrive.
task<> check_deadline(comm world, send_mode mode, std::size_t size, bool polling = true) {
  if (world.rank() == 1) {
    if (polling) {
      co_await serve_until("refused");
    }
    block_until("refused");
    co_await receive_counted(world, size);
    co_return;
  }
  buffer data(size);
  const persistent_send_handle send = world.persistent_send(1, data_tag, data, mode);
  std::size_t count = 0;
  for (;; ++count) {
    std::ranges::copy(pattern(size, count), data.begin());
    const auto start = std::chrono::steady_clock::now();
    const result<void> sent = co_await as_result(send);
    if (!sent) {
      CHECK(std::chrono::steady_clock::now() - start >= deadline);
      check_error(sent, errc::receiver_not_ready, 1, "deadline");
      break;
    }
  }
  CHECK(world.pressure(1).rnr_events > 0);
  // What has been accepted waits for as long as it takes.
  co_await sleep_for(2 * deadline);
  announce("refused");
  for (result<void> told; !(told = co_await as_result(world.send(1, signal_tag, count)));) {
    check_error(told, errc::receiver_not_ready, 1);
  }
  co_await world.flush();
}

task<> check_collectives_wait(comm world) {
  if (world.rank() == 1) {
    co_await sleep_for(3 * deadline);
  }
  buffer data = world.rank() == 0 ? pattern(large) : blank(large);
  co_await world.broadcast(0, data);
  CHECK(has_pattern(data));
}

JOB_TEST("with a deadline, a send that cannot proceed fails and is never delivered",
         .environment = {"COFAB_RNR_DEADLINE=30ms"}) {
  SUBCASE("before first contact") { co_await check_deadline(world, send_mode::standard, 8, false); }
  SUBCASE("without credit") { co_await check_deadline(world, send_mode::standard, piece); }
  SUBCASE("a large one") { co_await check_deadline(world, send_mode::standard, large); }
  SUBCASE("a synchronous one") { co_await check_deadline(world, send_mode::synchronous, 8); }
  SUBCASE("a buffered one, with the budget spent and the link full") {
    co_await world.barrier();
    co_await check_deadline(world, send_mode::buffered, piece, false);
  }
  SUBCASE("but no collective") { co_await check_collectives_wait(world); }
}

/// The receiver takes a few messages between stalls, so its room is in a new state each time.
task<> meet_deadline_in_each_stall(comm world) {
  co_await world.barrier();
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  for (int round = 0; round < 4; ++round) {
    const std::string name = std::to_string(round);
    if (world.rank() == 0) {
      co_await serve_until("stalled" + name);
      result<> last;
      for (; last; sent += last ? 1 : 0) {
        last = co_await as_result(world.send(1, data_tag, sent));
      }
      check_error(last, errc::receiver_not_ready, 1);
      announce("refused" + name);
      continue;
    }
    announce("stalled" + name);
    block_until("refused" + name);
    for (int left = round == 0 ? 16 : 0; left != 0; --left, ++received) {
      co_await world.recv(0, data_tag, sent);
      CHECK(sent == received);
    }
    co_await yield();
  }
}

RANK_TEST("a loop of small sends meets its deadline whenever the receiver stalls" *
          doctest::skip(contains(expected_transport(), "tcp") ||
                        contains(expected_transport(), "net"))) {
  with_runtime(meet_deadline_in_each_stall, {.workers = 1, .rnr = {.deadline = 20ms}});
}

}  // namespace
}  // namespace cofab::test
