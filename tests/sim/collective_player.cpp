#include "sim/players.hpp"

#include <algorithm>

namespace cofab::test::generated {
namespace {

using kind = collective_round::kind;

/// What `from` contributes, as `parts` parts.
words contribution(int from, std::size_t count, std::size_t parts = 1) {
  words made(count * parts);
  for (std::size_t i = 0; i < made.size(); ++i) {
    made[i] = (static_cast<word>(from) + 1) * 1'000'003 + i * i;
  }
  return made;
}

words sum_of_first(int ranks, std::size_t count) {
  words total(count);
  for (int rank = 0; rank < ranks; ++rank) {
    std::ranges::transform(total, contribution(rank, count), total.begin(), std::plus());
  }
  return total;
}

/// Part `part` of the contributions of the ranks from `first` to before `end`.
words parts_of(int first, int end, std::size_t count, int part) {
  words all;
  for (int rank = first; rank < end; ++rank) {
    const words whole = contribution(rank, count, static_cast<std::size_t>(part) + 1);
    all.insert(all.end(), whole.end() - static_cast<std::ptrdiff_t>(count), whole.end());
  }
  return all;
}

words expected_output(const collective_round& round, int rank, int size) {
  const bool is_root = rank == round.root;
  switch (round.what) {
    case kind::broadcast:
      return contribution(round.root, round.count);
    case kind::reduce:
      return is_root ? sum_of_first(size, round.count) : words();
    case kind::allreduce:
      return sum_of_first(size, round.count);
    case kind::scan:
      return sum_of_first(rank + 1, round.count);
    case kind::gather:
      return parts_of(0, is_root ? size : 0, round.count, 0);
    case kind::scatter:
      return parts_of(round.root, round.root + 1, round.count, rank);
    case kind::allgather:
      return parts_of(0, size, round.count, 0);
    case kind::alltoall:
      return parts_of(0, size, round.count, rank);
    case kind::split:
      return {static_cast<word>((size - 1 - rank) / 2),
              static_cast<word>((size + 1 - rank % 2) / 2)};
    case kind::shrink:
      return {static_cast<word>(rank), static_cast<word>(size)};
    default:
      return {};
  }
}

task<> describe_new(task<comm> making, words& out) {
  const comm made = co_await making;
  out = {static_cast<word>(made.rank()), static_cast<word>(made.size())};
}

task<> start(const comm& ranks, const collective_round& round, const words& in, words& out) {
  switch (round.what) {
    case kind::broadcast:
      out = in;
      return ranks.broadcast(round.root, out);
    case kind::reduce:
      return ranks.reduce(round.root, in, out, sum);
    case kind::allreduce:
      return ranks.allreduce(in, out, sum);
    case kind::scan:
      return ranks.scan(in, out, sum);
    case kind::gather:
      return ranks.gather(round.root, in, out);
    case kind::scatter:
      return ranks.scatter(round.root, in, out);
    case kind::allgather:
      return ranks.allgather(in, out);
    case kind::alltoall:
      return ranks.alltoall(in, out);
    case kind::split:
      return describe_new(ranks.split(ranks.rank() % 2, -ranks.rank()), out);
    case kind::shrink:
      return describe_new(ranks.shrink(), out);
    default:
      return ranks.barrier();
  }
}

}  // namespace

task<> play_collective(const comm& ranks, lane_model& model, std::size_t number,
                       const collective_round& round) {
  // After a loss, some ranks would come to it and others to the shrink that ends the program.
  if (round.what == kind::shrink && model.has_losses) {
    co_return;
  }
  const bool has_parts = round.what == kind::scatter || round.what == kind::alltoall;
  const words in = contribution(ranks.rank(), round.count,
                                has_parts ? static_cast<std::size_t>(ranks.size()) : 1);
  const words expected = expected_output(round, ranks.rank(), ranks.size());
  words out(expected.size());
  ++model.arrivals[number];
  result<> ending;
  if (round.timeout && ranks.rank() == round.root) {
    ending = co_await as_result(with_timeout(start(ranks, round, in, out), *round.timeout));
  } else {
    ending = co_await as_result(start(ranks, round, in, out));
  }
  if (ending) {
    // One that has cancelled a shrink may have left before it ended, and so be no member.
    const bool lacks_one = round.what == kind::shrink && round.timeout && out[1] < expected[1];
    model.found.expect(out == expected || lacks_one, "a collective gave the wrong result");
    model.found.expect(model.arrivals[number] == ranks.size() || lacks_one,
                       "a collective completed before every rank had started it");
  } else if (!round.timeout ||
             (ending.error() != errc::cancelled && ending.error() != errc::peer_closed)) {
    std::ignore = gave_up(ending);
  }
}

}  // namespace cofab::test::generated
