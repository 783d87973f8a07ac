// Every kind of traffic at once, with cancellations, for as long as asked.

#include "faults/traffic.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <random>

namespace cofab::test {
namespace {

using numbers = std::vector<std::uint64_t>;

constexpr std::array<std::size_t, 4> hasty_sizes{8, 3000, 40 * kib, large};
constexpr std::uint64_t hasty_messages = 16;

/// How the hasty operations have ended.
struct tally {
  std::size_t delivered = 0;
  std::size_t withdrawn = 0;
  std::size_t cancelled_receives = 0;
  std::size_t cancelled_collectives = 0;
};

std::chrono::microseconds little_time(std::minstd_rand& random) {
  return std::chrono::microseconds(random() % (1U << random() % 12));
}

/// Each message has its number as its tag. The last lists those that were not withdrawn.
task<> send_hastily(comm ranks, int to, std::minstd_rand random, tally& seen) {
  numbers delivered;
  for (std::uint64_t number = 0; number < hasty_messages; ++number) {
    const buffer data = pattern(hasty_sizes[random() % hasty_sizes.size()], number);
    send_op sending =
        random() % 2 == 0 ? ranks.send(to, tag{number}, data) : ranks.ssend(to, tag{number}, data);
    const result<> sent = co_await as_result(with_timeout(sending, little_time(random)));
    if (sent) {
      delivered.push_back(number);
      ++seen.delivered;
    } else {
      CHECK(sent.error() == errc::timed_out);
      ++seen.withdrawn;
    }
  }
  co_await ranks.send(to, tag{hasty_messages}, delivered);
}

task<> receive_hastily(comm ranks, int from, std::minstd_rand random, tally& seen) {
  numbers arrived;
  while (true) {
    const result<message> got =
        co_await as_result(with_timeout(ranks.recv(from, any_tag), little_time(random)));
    if (!got) {
      REQUIRE(got.error() == errc::timed_out);
      ++seen.cancelled_receives;
    } else if (got->status().tag == tag{hasty_messages}) {
      CHECK(std::ranges::equal(got->as<std::uint64_t>(), arrived));
      co_return;
    } else {
      arrived.push_back(got->status().tag.value);
      CHECK(has_pattern(got->bytes(), arrived.back()));
    }
  }
}

task<> meet_hastily(comm ranks, std::minstd_rand random, tally& seen) {
  for (int attempt = 0; attempt < 4; ++attempt) {
    int count = 1;
    const result<> met =
        co_await as_result(with_timeout(ranks.allreduce(count, sum), little_time(random)));
    CHECK((met ? count == ranks.size()
               : met.error() == errc::timed_out || met.error() == errc::cancelled));
    seen.cancelled_collectives += met ? 0U : 1U;
  }
}

task<> hasty_round(comm ranks, std::uint64_t round, tally& seen) {
  const int next = (ranks.rank() + 1) % ranks.size();
  const int previous = (ranks.rank() + ranks.size() - 1) % ranks.size();
  std::mt19937_64 seeds(round * 16 + static_cast<unsigned>(ranks.rank()));
  const std::array randoms{std::minstd_rand(seeds()), std::minstd_rand(seeds()),
                           std::minstd_rand(seeds())};
  co_await when_all(send_hastily(ranks, next, randoms[0], seen),
                    receive_hastily(ranks, previous, randoms[1], seen),
                    meet_hastily(ranks, randoms[2], seen));
}

std::size_t resident_memory() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<std::size_t>(::getpagesize());
}

/// Yields this rank's resident memory at the end of each stage.
task<std::vector<std::size_t>> soak(comm world, int stages, std::chrono::milliseconds each) {
  const comm for_windows = co_await world.dup();
  const comm for_haste = co_await world.dup();
  std::vector<std::size_t> memory;
  std::uint64_t round = 0;
  tally seen;
  for (int stage = 0; stage < stages; ++stage) {
    const auto end = std::chrono::steady_clock::now() + each;
    for (bool over = false; !over; ++round) {
      co_await when_all(mixed_messages(world, round), mixed_epochs(for_windows, round),
                        hasty_round(for_haste, round, seen));
      over = std::chrono::steady_clock::now() >= end;
      co_await world.broadcast(0, over);
    }
    memory.push_back(resident_memory());
    fmt::print("rank {}: {} KiB after {} rounds; cancelled {} sends, {} receives, {} collectives\n",
               world.rank(), memory.back() / kib, round, seen.withdrawn, seen.cancelled_receives,
               seen.cancelled_collectives);
  }
  std::array sends{seen.delivered, seen.withdrawn};
  co_await world.allreduce(sends, sum);
  CHECK(sends[0] != 0);
  CHECK(sends[1] != 0);
  co_return memory;
}

JOB_TEST("messages, epochs and cancellations at once do not disturb each other", .ranks = {4}) {
  co_await soak(world, 2, 200ms);
}

void show_and_require_success(const outcome& ended) {
  fmt::print("{}", ended.out);
  require_success(ended);
}

JOB_TEST("half an hour of that leaves memory flat" * slow(), .ranks = {4}, .deadline = 2000s,
         .verdict = show_and_require_success) {
  const std::vector<std::size_t> memory = co_await soak(world, 10, 3min);
  // Each worker's cache of blocks fills at first.
  CHECK(memory.back() < memory[2] + memory[2] / 10);
}

}  // namespace
}  // namespace cofab::test
