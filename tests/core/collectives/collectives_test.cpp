// What each collective yields.

#include "core/collectives/support.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace cofab::test {
namespace {

using counts = std::vector<std::size_t>;

/// The size of what one rank has for another.
using sizing = std::function<std::size_t(std::size_t from, std::size_t to)>;

template <class Op>
concept reduces_doubles = requires(comm world, double value, Op op) { world.allreduce(value, op); };
template <class Out>
concept holds_sum_of_doubles = requires(comm world, Out out) { world.allreduce(1.0, out, sum); };

static_assert(reduces_doubles<decltype(sum)> && !reduces_doubles<decltype(bit_and)>);
static_assert(holds_sum_of_doubles<double> && !holds_sum_of_doubles<std::int64_t>);

/// Each way of moving data, with about as much in all whatever the number of ranks.
std::array<std::size_t, 5> part_sizes(const comm& world) {
  return {0, 1, 257, 8001, world.size() <= 3 ? large : 70'001 / (size_of(world) / 4)};
}

task<> check_barrier(comm world) {
  for (const int late : {0, world.size() / 2, world.size() - 1}) {
    const std::string event = "rank " + std::to_string(late) + " is here";
    if (world.rank() == late) {
      co_await sleep_for(5ms);  // Time in which a wrong barrier would let the others go.
      announce(event);
    }
    co_await world.barrier();
    CHECK(announced(event));
  }
}

task<> check_broadcast(comm world, int root, std::size_t size) {
  buffer data = world.rank() == root ? pattern(size, size) : blank(size);
  co_await world.broadcast(root, data);
  CHECK(has_pattern(data, size));
}

/// One rank's row or column in a table of what each has for each.
struct parts {
  parts(const comm& world, const sizing& size, bool sent) {
    for (std::size_t other = 0; other < size_of(world); ++other) {
      const std::size_t from = sent ? rank_of(world) : other;
      const std::size_t to = sent ? other : rank_of(world);
      each.push_back(pattern(size(from, to), from * 100 + to));
      sizes.push_back(each.back().size());
      all.insert(all.end(), each.back().begin(), each.back().end());
    }
  }

  std::vector<buffer> each;
  counts sizes;
  buffer all;
};

task<> check_routing(comm world, int root, sizing size, bool counted) {
  const parts sent(world, size, true);
  const parts due(world, size, false);
  const auto root_index = static_cast<std::size_t>(root);
  const bool at_root = world.rank() == root;

  buffer all = blank(due.all.size());
  task<> next = counted ? world.alltoall(sent.all, sent.sizes, all, due.sizes)
                        : world.alltoall(sent.all, all);
  co_await next;
  CHECK((all == due.all));

  all = blank(at_root ? due.all.size() : 0);
  next = counted ? world.gather(root, sent.each[root_index], all, at_root ? due.sizes : counts())
                 : world.gather(root, sent.each[root_index], all);
  co_await next;
  CHECK((!at_root || all == due.all));

  const buffer dealt = at_root ? sent.all : buffer();
  buffer own = blank(due.sizes[root_index]);
  next = counted ? world.scatter(root, dealt, at_root ? sent.sizes : counts(), own)
                 : world.scatter(root, dealt, own);
  co_await next;
  CHECK((own == due.each[root_index]));
}

task<> check_allgather(comm world, std::size_t size, bool counted) {
  buffer due;
  counts sizes;
  for (std::size_t rank = 0; rank < size_of(world); ++rank) {
    sizes.push_back(counted ? (rank + 2) % 3 * size : size);
    const buffer part = pattern(sizes.back(), rank);
    due.insert(due.end(), part.begin(), part.end());
  }
  const buffer ours = pattern(sizes[rank_of(world)], rank_of(world));
  buffer all = blank(due.size());
  task<> next = counted ? world.allgather(ours, all, sizes) : world.allgather(ours, all);
  co_await next;
  CHECK((all == due));
}

task<> check_moving_in_place(comm world, std::size_t size) {
  const sizing same = [size](std::size_t, std::size_t) { return size; };
  const parts sent(world, same, true);
  const parts due(world, same, false);
  buffer all = sent.all;
  co_await world.alltoall(all, all);
  CHECK((all == due.all));

  const auto own = std::span(all).subspan(rank_of(world) * size, size);
  co_await world.scatter(0, all, own);
  CHECK(has_pattern(own, rank_of(world) * 100));
  co_await world.allgather(own, all);
  const buffer before = all;
  for (std::size_t rank = 0; rank < size_of(world); ++rank) {
    CHECK(has_pattern(std::span(all).subspan(rank * size, size), rank * 100));
  }
  if (world.rank() == 0) {
    std::ranges::fill(std::span(all).subspan(size), std::byte{0});
  }
  co_await world.gather(0, own, all);
  CHECK((all == before));
}

task<> check_moving(comm world) {
  int root = 0;
  for (const std::size_t size : part_sizes(world)) {
    const sizing same = [size](std::size_t, std::size_t) { return size; };
    const sizing mixed = [size](std::size_t from, std::size_t to) {
      return std::array<std::size_t, 4>{size, 0, 5, size / 2}[(from * 3 + to) % 4];
    };
    root = (root + 1) % world.size();
    co_await check_routing(world, root, same, false);
    co_await check_routing(world, world.size() - 1 - root, mixed, true);
    co_await check_allgather(world, size, false);
    co_await check_allgather(world, size, true);
    co_await check_moving_in_place(world, size);
    co_await check_broadcast(world, root, size * 5);
  }
  for (root = 0; root < world.size(); ++root) {
    co_await check_broadcast(world, root, 8);
    co_await check_broadcast(world, root, 8);
  }
}

/// Counts are in elements, and an array is as good as its elements.
task<> check_typed_counts(comm world) {
  using point = std::array<double, 2>;
  std::vector<point> points(size_of(world));
  const point ours{world.rank() + 0.5, -1};
  co_await world.allgather(ours, points, counts(size_of(world), 1));
  CHECK(points.back() == point{world.size() - 0.5, -1});
  point back{};
  co_await world.scatter(0, points, counts(size_of(world), 1), back);
  CHECK(back == ours);
}

/// A run of ranks. Joining two that are not neighbours, in that order, spoils the result.
struct run {
  std::uint32_t first, end, value;
  bool operator==(const run&) const = default;
};

run join(const run& left, const run& right) noexcept {
  return {left.end == right.first ? left.first : ~0U, right.end, left.value + right.value};
}

std::vector<run> runs(std::size_t count, int first, int end) {
  std::vector<run> made(count);
  const auto ranks = static_cast<std::uint32_t>(end - first);
  for (std::uint32_t index = 0; index < count; ++index) {
    made[index] = {static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(end),
                   index * ranks};
  }
  return made;
}

task<> check_rank_order(comm world, int root, std::size_t count, bool in_place) {
  const int rank = world.rank();
  const std::vector<run> ours = runs(count, rank, rank + 1);
  const std::vector<run> total = runs(count, 0, world.size());
  const std::vector<run> start = in_place ? ours : std::vector<run>(count);
  std::vector<run> out = start;
  const std::span<const run> in = in_place ? out : ours;

  co_await world.allreduce(in, out, join);
  CHECK((out == total));
  std::ranges::copy(start, out.begin());
  co_await world.reduce(root, in, std::span(out).first(rank == root || in_place ? count : 0), join);
  CHECK((out == (rank == root ? total : start)));
  std::ranges::copy(start, out.begin());
  co_await world.scan(in, out, join);
  CHECK((out == runs(count, 0, rank + 1)));
  std::ranges::copy(start, out.begin());
  co_await world.exclusive_scan(in, out, join);
  CHECK((out == (rank == 0 ? start : runs(count, 0, rank))));
}

task<> check_shifted_buffers(comm world, std::size_t count) {
  std::vector<run> both = runs(count, world.rank(), world.rank() + 1);
  both.emplace_back();
  co_await world.allreduce(std::span(both).first(count), std::span(both).last(count), join);
  CHECK(std::ranges::equal(std::span(both).last(count), runs(count, 0, world.size())));
}

task<> check_same_bits(comm world, std::size_t count) {
  std::vector<double> in(count);
  for (std::size_t index = 0; index < count; ++index) {
    in[index] =
        std::ldexp(std::sin(static_cast<double>(index) + world.rank()), world.rank() * 5 % 31);
  }
  std::vector<double> first(count);
  co_await world.allreduce(in, first, sum);
  co_await sleep_for(world.rank() % 3 * 1ms);
  co_await world.allreduce(in, sum);
  co_await world.broadcast(world.size() - 1, first);
  CHECK(std::ranges::equal(std::as_bytes(std::span(in)), std::as_bytes(std::span(first))));
}

task<> check_operators(comm world) {
  const int ranks = world.size();
  std::array<int, 19> most{};
  std::iota(most.begin(), most.end(), world.rank());
  co_await world.allreduce(most, max);
  CHECK(most.front() == ranks - 1);
  CHECK(most.back() == ranks + 17);

  unsigned bits = 0;
  co_await world.allreduce(1U << world.rank(), bits, bit_or);
  CHECK(bits == (1U << ranks) - 1);
  bool all_even = world.rank() % 2 == 0;
  co_await world.reduce(0, all_even, logical_and);
  CHECK(all_even == (ranks == 1 || (world.rank() != 0 && world.rank() % 2 == 0)));

  // A named callable is borrowed, and a temporary one outlives its expression.
  int total = 1;
  auto owning = [extra = std::make_unique<int>(10)](int left, int right) mutable {
    return left + right + *extra;
  };
  co_await world.allreduce(total, owning);
  CHECK(total == ranks + 10 * (ranks - 1));
  task<> later =
      world.allreduce(1, total, [ranks](int left, int right) { return left + right + ranks; });
  co_await later;
  CHECK(total == ranks * ranks);
}

task<> check_reductions(comm world) {
  int root = 0;
  for (const int count : {0, 1, 1333, 5462, world.size() <= 3 ? 90'001 : 9001}) {
    root = (root + 1) % world.size();
    co_await check_rank_order(world, root, static_cast<std::size_t>(count), false);
    co_await check_rank_order(world, world.size() - 1 - root, static_cast<std::size_t>(count),
                              true);
    co_await check_shifted_buffers(world, static_cast<std::size_t>(count));
    co_await check_same_bits(world, static_cast<std::size_t>(count));
  }
  co_await check_operators(world);
}

task<> check_in_flight(comm world) {
  std::vector<std::uint64_t> sums(20);
  std::vector<run> wide = runs(9001, world.rank(), world.rank() + 1);
  buffer news = world.rank() == 0 ? pattern(large) : blank(large);
  std::vector<int> ranks(size_of(world));
  std::vector<task<>> all;
  all.push_back(world.allreduce(wide, join));
  all.push_back(world.broadcast(0, news));
  all.push_back(world.barrier());
  all.push_back(world.allgather(world.rank(), ranks));
  for (std::uint64_t index = 0; index < sums.size(); ++index) {
    all.push_back(world.allreduce(std::uint64_t{index}, sums[index], sum));
  }
  // Ranks that differ in how many they have in flight differ in what they know of the earlier ones.
  if (world.rank() % 2 == 0) {
    co_await when_all(all);
  }
  for (task<>& each : all) {
    co_await each;
  }
  CHECK((wide == runs(wide.size(), 0, world.size())));
  CHECK(has_pattern(news));
  CHECK(ranks.back() == world.size() - 1);
  for (std::uint64_t index = 0; index < sums.size(); ++index) {
    CHECK(sums[index] == index * size_of(world));
  }
}

task<> gather_repeatedly(comm own, std::size_t size) {
  for (int round = 0; round < 3; ++round) {
    co_await check_allgather(own, size, false);
  }
}

/// A message goes round the ring of each, past collectives, and is then taken by a wildcard.
task<> check_apart(std::vector<comm> comms) {
  std::vector<task<>> busy;
  for (std::size_t i = 0; i < comms.size(); ++i) {
    co_await comms[i].send((comms[i].rank() + 1) % comms[i].size(), data_tag, i);
    busy.push_back(gather_repeatedly(comms[i], 8 + 2500 * i));
  }
  co_await when_all(busy);
  for (std::size_t i = comms.size(); i-- != 0;) {
    std::size_t got = 9;
    const status about = co_await comms[i].recv(any_source, any_tag, got);
    CHECK(got == i);
    CHECK((about.source + 1) % comms[i].size() == comms[i].rank());
  }
}

task<> check_communicators(comm world) {
  const comm copy = co_await world.dup();
  CHECK(copy.rank() == world.rank());
  CHECK(copy.size() == world.size());
  CHECK(copy != world);

  const int parity = world.rank() % 2;
  const comm reversed = co_await copy.split(-parity, -world.rank());
  CHECK(reversed.size() == (world.size() + 1 - parity) / 2);
  CHECK(reversed.rank() == reversed.size() - 1 - world.rank() / 2);
  const comm nested = co_await reversed.split(reversed.rank() / 3);
  CHECK(nested.rank() == reversed.rank() % 3);
  std::vector<comm> comms{world, copy, reversed, nested};

  const bool joins = world.rank() != 0;
  const std::optional<int> color = joins ? std::optional(0) : std::nullopt;
  const comm rest = co_await world.split(color);
  CHECK(static_cast<bool>(rest) == joins);
  CHECK(rest.rank() == world.rank() - 1);
  if (rest) {
    comms.push_back(rest);
  }
  co_await check_apart(comms);

  // A wildcard that waits during a collective takes none of its messages.
  int got = -1;
  const auto raced =
      co_await when_any(nested.recv(any_source, any_tag, got), gather_repeatedly(nested, 4));
  CHECK_FALSE(std::get<0>(raced).has_value());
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

JOB_TEST("collectives work on any number of ranks", .ranks = job_sizes({1, 2, 3, 7, 16}, {3})) {
  SUBCASE("parts of any size arrive where they belong, with counts and in place too") {
    co_await check_barrier(world);
    co_await check_moving(world);
    co_await check_typed_counts(world);
  }
  SUBCASE("reductions keep rank order and give the same bits, also with many in flight") {
    co_await check_reductions(world);
    co_await check_in_flight(world);
  }
  SUBCASE("a dup or split shares no messages with any other communicator") {
    co_await check_communicators(world);
    co_await check_crossed_dups(world);
  }
}

}  // namespace
}  // namespace cofab::test
