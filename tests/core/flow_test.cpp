// Long streams, and senders that run ahead of their receiver.

#include "support/checks.hpp"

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

task<> check_last_first(comm world, std::size_t count, std::size_t size) {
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
  SUBCASE("the last of 4,500 large sends is taken first") { co_await check_many_large(world); }
}

JOB_TEST("2^20 counters arrive in order" * slow()) { co_await check_counters(world, 1U << 20); }

}  // namespace
}  // namespace cofab::test
