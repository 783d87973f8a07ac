// Collectives in which ranks disagree, throw, cancel or die.

#include "core/collectives/support.hpp"

#include <array>

namespace cofab::test {
namespace {

using counts = std::vector<std::size_t>;

/// Awaits a collective that every rank must refuse, and that at least one explains with `text`.
task<> check_refused(comm world, task<> mistaken, std::string_view text) {
  const result<> ended = co_await as_result(mistaken);
  CHECK(ended.error() == errc::invalid_argument);
  bool explained = contains(ended.message(), text);
  co_await world.allreduce(explained, logical_or);
  CHECK_MESSAGE(explained, text, " is not in: ", ended.message());
}

/// GCC 12 miscompiles `?:` between tasks inside `co_await`.
task<> either(bool first_wanted, task<> first, task<> second) {
  return std::move(first_wanted ? first : second);
}

/// Mistakes that rank `odd_one` can see for itself.
task<> check_bad_arguments(comm world, int odd_one) {
  const bool odd = world.rank() == odd_one;
  const std::size_t ranks = size_of(world);
  const std::size_t extra = odd ? 1 : 0;
  buffer one = blank(8);
  buffer all = blank(8 * ranks);
  buffer longer = blank(8 * ranks + extra);

  check_error(co_await as_result(world.allgather(one, longer)), errc::invalid_argument, odd_one,
              "allgather");
  co_await check_refused(world, world.gather(odd_one, one, longer), "the output of rank");
  co_await check_refused(world, world.scatter(odd_one, longer, one), "the input of rank");
  co_await check_refused(world, world.alltoall(all, longer), "the output of rank");
  co_await check_refused(world, world.broadcast(odd ? -1 : 0, one), "the root is -1");
  co_await check_refused(world, world.gather(world.size(), one, all), "no such rank");
  co_await check_refused(world, world.allgather(one, all, counts(ranks + extra, 8)), "counts for");
  co_await check_refused(world, world.scatter(odd_one, all, counts(), one), "gives 0 counts");
  co_await check_refused(world, world.gather(odd_one, one, all, counts(ranks, ~std::size_t{0})),
                         "overflow");
  std::vector<int> out(1 + extra);
  co_await check_refused(world, world.allreduce(1, out, sum), "has 8 bytes, but must have 4");
  co_await check_refused(world, world.reduce(odd_one, 1, out, sum), "must have 4");
  co_await check_refused(world, world.scan(1, out, sum), "must have 4");
  if (ranks > 1) {
    co_await check_refused(world, world.alltoall(longer, longer), "the input of rank");
  }
  CHECK((is_blank(one) && is_blank(all) && is_blank(longer) && out[0] == 0));
}

/// Each rank's call is right in itself.
task<> check_disagreements(comm world, int odd_one) {
  const bool odd = world.rank() == odd_one;
  const std::size_t ranks = size_of(world);
  for (const std::size_t odd_size : {std::size_t{0}, std::size_t{9}, large}) {
    const std::size_t size = odd ? odd_size : 8;
    const std::string text = std::to_string(odd_size) + " bytes";
    buffer one = blank(size);
    buffer all = blank(size * ranks);
    co_await check_refused(world, world.allgather(pattern(size), all), text);
    co_await check_refused(world, world.gather(0, pattern(size), all), text);
    co_await check_refused(world, world.broadcast(odd_one, one), text);
    CHECK((is_blank(one) && is_blank(all)));
  }

  int value = world.rank();
  float real = 1;
  co_await check_refused(world, either(odd, world.allgather(nothing, nothing), world.barrier()),
                         "started barrier");
  co_await check_refused(world, world.broadcast(odd ? 1 : 0, value), "root 1");
  co_await check_refused(world, world.broadcast(world.rank(), value), "root");
  co_await check_refused(world, either(odd, world.broadcast(0, real), world.broadcast(0, value)),
                         "4-byte floats");
  co_await check_refused(world,
                         either(odd, world.allreduce(value, min), world.allreduce(value, sum)),
                         "signed integers, min");
  co_await check_refused(
      world, either(odd, world.scan(value, value, sum), world.exclusive_scan(value, value, sum)),
      "exclusive_scan");
  CHECK(value == world.rank());

  // The totals are right, but one byte is counted for the wrong rank.
  for (const std::size_t size : {std::size_t{8}, std::size_t{9000}}) {
    const counts even(ranks, size);
    counts shifted = even;
    if (odd) {
      ++shifted[(rank_of(world) + 1) % ranks];
      --shifted[ranks == 2 ? rank_of(world) : (rank_of(world) + 2) % ranks];
    }
    const char* const text = ranks == 2 ? "must have" : "more or less";
    buffer one = blank(size);
    buffer all = blank(size * ranks);
    co_await check_refused(world, world.alltoall(pattern(all.size()), even, all, shifted), text);
    co_await check_refused(world, world.gather(odd_one, pattern(size), all, shifted), text);
    co_await check_refused(world, world.scatter(odd_one, pattern(all.size()), shifted, one), text);
    co_await check_refused(world, world.allgather(pattern(shifted[rank_of(world)]), all, shifted),
                           "different counts");
    CHECK((is_blank(one) && is_blank(all)));
  }
}

/// Only one rank throws, and for the others it may be at their last step or after it.
task<> check_throwing(comm world, std::size_t count) {
  const int thrower = (world.size() - 1) / 2 * 2;
  const auto add = [&](int left, int right) {
    if (world.rank() == thrower) {
      throw error(errc::out_of_range, "from the operator", 99);
    }
    return left + right;
  };
  std::vector<int> data(count);
  for (int kind = 0; kind < (thrower == 0 ? 2 : 3); ++kind) {
    task<> failing = kind == 0   ? world.allreduce(data, add)
                     : kind == 1 ? world.reduce(thrower, data, add)
                                 : world.scan(data, data, add);
    const result<> ended = co_await as_result(failing);
    if (world.rank() == thrower) {
      check_error(ended, errc::out_of_range, 99, "from the operator");
    } else {
      check_error(ended, errc::exception, thrower, "operator");
    }
  }
}

/// Rank 0 cancels while the last rank has not started, so the ranks between them still wait.
task<> check_cancellation(comm world, task<> cancelled) {
  const int last = world.size() - 1;
  if (world.rank() == last) {
    for (int others = last; others != 0; --others) {
      co_await world.recv(any_source, signal_tag, nothing);
    }
    check_error(co_await as_result(cancelled), errc::cancelled, 0, "rank 0");
    co_return;
  }
  if (world.rank() == 0) {
    check_interrupted(co_await as_result(when_all(cancelled, interrupt())));
  } else {
    check_error(co_await as_result(cancelled), errc::cancelled, 0, "rank 0");
  }
  co_await world.send(last, signal_tag, nothing);
}

task<> check_cancellations(comm world, std::size_t count) {
  std::vector<int> one(count);
  std::vector<int> all(count * size_of(world));
  co_await check_cancellation(world, world.allgather(one, all));
  co_await check_cancellation(world, world.broadcast(0, one));
  co_await check_cancellation(world, world.alltoall(all, all));
  co_await check_cancellation(world, world.reduce(1, one, sum));
}

/// Wherever a cancellation strikes, each rank either fails or has the whole result.
task<> check_cancellation_midway(comm world) {
  for (int round = 0; round < 8; ++round) {
    std::vector<int> data(100'000, 1);
    task<> work = round % 2 == 0 ? world.allreduce(data, sum) : world.scan(data, data, sum);
    const auto patience = world.rank() == round % world.size() ? round * round * 30us : 1h;
    const result<> ended = co_await as_result(with_timeout(std::move(work), patience));
    if (ended) {
      CHECK((data == std::vector(data.size(), round % 2 == 0 ? world.size() : world.rank() + 1)));
    } else {
      CHECK((ended.error() == errc::cancelled || ended.error() == errc::timed_out));
    }
    co_await check_usable(world);
  }
}

JOB_TEST("a collective fails on every rank, and the next one works",
         .ranks = job_sizes({1, 2, 3, 7, 16}, {3})) {
  // Backwards, so that no rank has the number that it has in the job.
  const comm turned = co_await world.split(0, -world.rank());
  co_await check_bad_arguments(turned, turned.size() - 1);
  if (turned.size() > 1) {
    for (const int odd_one : {1, turned.size() / 3 * 2}) {
      co_await check_disagreements(turned, odd_one);
    }
    for (const std::size_t count : {std::size_t{1}, std::size_t{20'000}}) {
      co_await check_throwing(turned, count);
      co_await check_cancellations(turned, count);
    }
    co_await check_cancellation_midway(turned);
  }
  co_await check_usable(turned);
}

/// Rank 0 of the job dies in the middle of a large reduction.
task<> lose_a_member(comm world) {
  const bool doomed = world.rank() == 0;
  const comm turned = co_await world.split(0, -world.rank());
  const comm pair = co_await world.split(world.rank() / 2, -world.rank());
  const comm survivors = co_await world.split(doomed ? 0 : 1);
  co_await world.barrier();

  std::vector<int> data(200'000);
  const auto add = [doomed](int left, int right) noexcept {
    if (doomed) {
      die();
    }
    return left + right;
  };
  const int lost = turned.size() - 1;
  check_error(co_await as_result(turned.allreduce(data, add)), errc::peer_failed, lost,
              "allreduce");
  check_error(co_await as_result(turned.broadcast(0, data)), errc::peer_failed, lost, "broadcast");
  check_error(co_await as_result(turned.split(0)), errc::peer_failed, lost, "split");
  if (world.rank() == 1) {
    check_error(co_await as_result(pair.send(1, data_tag, data)), errc::peer_failed, 1, "rank 1");
    // Other ranks of the job live, but none that could send here.
    check_error(co_await as_result(pair.recv(any_source, any_tag)), errc::peer_failed, 1);
  }
  co_await check_usable(survivors);
}

RANK_TEST("a death fails only the communicators that it concerns, by their own rank numbers",
          .ranks = job_sizes({3, 7}, {3})) {
  const auto live = [] {
    runtime member;
    member.block_on(lose_a_member(member.world()));
  };
  this_rank() == 0 ? live_in_child(live) : live();
}

}  // namespace
}  // namespace cofab::test
