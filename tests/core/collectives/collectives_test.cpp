// barrier, allgather and dup.

#include "support/checks.hpp"

#include <algorithm>
#include <array>

namespace cofab::test {
namespace {

std::size_t rank_of(const comm& world) { return static_cast<std::size_t>(world.rank()); }
std::size_t size_of(const comm& world) { return static_cast<std::size_t>(world.size()); }

void check_parts(const comm& world, const buffer& all) {
  const std::size_t part = all.size() / size_of(world);
  for (std::size_t rank = 0; rank < size_of(world); ++rank) {
    INFO("part ", rank, " of ", part, " bytes");
    CHECK(has_pattern(std::span(all).subspan(rank * part, part), rank));
  }
}

task<> check_barrier(comm world) {
  for (int late = 0; late < world.size(); ++late) {
    const std::string event = "rank " + std::to_string(late) + " is here";
    if (world.rank() == late) {
      co_await sleep_for(5ms);  // Time in which a wrong barrier would let the others go.
      announce(event);
    }
    co_await world.barrier();
    CHECK(announced(event));
  }
}

task<> check_allgather(comm world) {
  constexpr std::array<std::size_t, 8> sizes{0, 1, 8, 2047, 2048, 2049, 40'000, large};
  for (const std::size_t size : sizes) {
    const buffer ours = pattern(size, rank_of(world));
    buffer all = blank(size * size_of(world));
    co_await world.allgather(ours, all);
    check_parts(world, all);

    all = blank(all.size());
    const auto in_place = std::span(all).subspan(rank_of(world) * size, size);
    std::ranges::copy(ours, in_place.begin());
    co_await world.allgather(in_place, all);
    check_parts(world, all);
  }
}

task<> check_overlapping(comm world) {
  buffer first = blank(large * size_of(world));
  buffer second = blank(8 * size_of(world));
  co_await when_all(world.allgather(pattern(large, rank_of(world)), first), world.barrier(),
                    world.allgather(pattern(8, rank_of(world)), second));
  check_parts(world, first);
  check_parts(world, second);
}

task<> gather_repeatedly(comm own, std::size_t size) {
  for (int round = 0; round < 5; ++round) {
    buffer all = blank(size * size_of(own));
    co_await own.allgather(pattern(size, rank_of(own)), all);
    check_parts(own, all);
  }
}

task<> check_dup(comm world) {
  const comm copy = co_await world.dup();
  const comm grandchild = co_await copy.dup();
  CHECK(copy.rank() == world.rank());
  CHECK(grandchild.size() == world.size());
  CHECK(copy != world);

  const int next = (world.rank() + 1) % world.size();
  const std::array comms{world, copy, grandchild};
  for (std::size_t i = 0; i < comms.size(); ++i) {
    co_await comms[i].send(next, data_tag, i);
  }
  co_await when_all(gather_repeatedly(copy, 8), gather_repeatedly(grandchild, 5000));
  for (std::size_t i = comms.size(); i-- != 0;) {
    std::size_t got = 9;
    const status about = co_await comms[i].recv(any_source, any_tag, got);
    CHECK(got == i);
    CHECK((about.source + 1) % world.size() == world.rank());
  }
}

/// Ranks that make their communicators in different orders number them differently.
task<> check_crossed_dups(comm world) {
  const comm left = co_await world.dup();
  const comm right = co_await world.dup();
  const bool swapped = world.rank() % 2 == 1;
  const comm first = swapped ? right : left;
  const comm second = swapped ? left : right;
  const auto made = co_await when_all(first.dup(), second.dup());
  const comm from_left = swapped ? std::get<1>(made) : std::get<0>(made);
  const comm from_right = swapped ? std::get<0>(made) : std::get<1>(made);
  co_await when_all(gather_repeatedly(from_left, 8), gather_repeatedly(from_right, 24));
}

task<> check_mismatch(comm world) {
  const bool odd_one = world.rank() == world.size() - 1;
  buffer all(8 * size_of(world) + (odd_one ? 1 : 0));
  const result<> wrong_output = co_await as_result(world.allgather(pattern(8), all));
  check_error(wrong_output, errc::invalid_argument, world.size() - 1, "allgather");
  if (world.size() == 1) {
    co_return;
  }
  for (const std::size_t odd_size : {std::size_t{0}, std::size_t{9}, large}) {
    const std::size_t size = odd_one ? odd_size : 8;
    all.resize(size * size_of(world));
    const result<> wrong_size = co_await as_result(world.allgather(pattern(size), all));
    CHECK(wrong_size.error() == errc::invalid_argument);
  }
  task<> other_kind = odd_one ? world.allgather(nothing, nothing) : world.barrier();
  const result<> wrong_kind = co_await as_result(other_kind);
  CHECK(wrong_kind.error() == errc::invalid_argument);
}

/// Rank 0 cancels while the last rank has not started, so the ranks between them still wait.
task<> check_cancellation(comm world, std::size_t size) {
  const int last = world.size() - 1;
  const buffer ours = pattern(size, rank_of(world));
  buffer all(size * size_of(world));
  if (world.rank() == last) {
    for (int others = last; others != 0; --others) {
      co_await world.recv(any_source, signal_tag, nothing);
    }
    const result<> late = co_await as_result(world.allgather(ours, all));
    if (last != 0) {
      check_error(late, errc::cancelled, 0, "rank 0");
    }
    co_return;
  }
  if (world.rank() == 0) {
    check_interrupted(co_await as_result(when_all(world.allgather(ours, all), interrupt())));
  } else {
    check_error(co_await as_result(world.allgather(ours, all)), errc::cancelled, 0, "rank 0");
  }
  co_await world.send(last, signal_tag, nothing);
}

JOB_TEST("collectives work on any number of ranks", .ranks = {1, 2, 3, 7}) {
  SUBCASE("a barrier waits for each rank, and allgather orders parts of any size, also in place") {
    co_await check_barrier(world);
    co_await check_allgather(world);
    co_await check_overlapping(world);
  }
  SUBCASE("a dup shares no messages with any other communicator") {
    co_await check_dup(world);
    co_await check_crossed_dups(world);
  }
  SUBCASE("a mismatch fails on every rank, and the next collective works") {
    co_await check_mismatch(world);
    co_await gather_repeatedly(world, 8);
  }
  SUBCASE("a cancellation fails on every rank, and the next collective works") {
    co_await check_cancellation(world, 8);
    co_await check_cancellation(world, large);
    co_await gather_repeatedly(world, 8);
  }
}

}  // namespace
}  // namespace cofab::test
