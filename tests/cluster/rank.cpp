// What the tests have launchers start. Each argument names a scenario, and each scenario has a
// runtime of its own.

#include "support/data.hpp"
#include "support/system.hpp"

#include <cofab/cofab.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <map>
#include <source_location>
#include <thread>

namespace cofab::test {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

constexpr tag data_tag{1};

void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) {
    throw std::runtime_error(fmt::format("the check in line {} failed", where.line()));
  }
}

void say(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

double seconds_since(clock::time_point then) {
  return std::chrono::duration<double>(clock::now() - then).count();
}

bool has_loaded(std::string_view library) {
  return std::ranges::any_of(
      mappings(), [&](const std::string& line) { return line.find(library) != std::string::npos; });
}

std::ptrdiff_t count_ports() {
  return std::ranges::count_if(open_sockets(), [](const open_socket& each) {
    return each.listening && each.address.ss_family != AF_UNIX;
  });
}

/// Slurm lets its ranks inherit a listening socket.
const std::ptrdiff_t inherited_ports = count_ports();

task<> pass(comm world, int to, int from, std::size_t size) {
  const buffer out = pattern(size, static_cast<std::uint64_t>(world.rank()));
  buffer in = blank(size);
  co_await when_all(world.send(to, data_tag, out), world.recv(from, data_tag, in));
  expect(has_pattern(in, static_cast<std::uint64_t>(from)));
}

task<> pass_between_all(comm world, std::size_t size) {
  for (int step = 1; step < world.size(); ++step) {
    co_await pass(world, (world.rank() + step) % world.size(),
                  (world.rank() + world.size() - step) % world.size(), size);
  }
}

/// Atomics on one counter from near and far, and a put to each that is large enough for RMA.
task<> use_windows(comm world) {
  const auto size = static_cast<std::size_t>(world.size());
  const auto rank = static_cast<std::size_t>(world.rank());
  auto counter = co_await window<int>::allocate(world, 1);
  auto held = co_await counter.lock_all();
  const int ticket = co_await held.fetch_add(0, 0, 1);
  co_await held.unlock();
  std::vector<int> tickets(size);
  co_await world.allgather(ticket, tickets);
  std::ranges::sort(tickets);
  expect(tickets.back() == world.size() - 1 &&
         std::ranges::adjacent_find(tickets) == tickets.end());
  co_await counter.close();

  auto slots = co_await window<std::byte>::allocate(world, size * large);
  const buffer mine = pattern(large, rank);
  auto epoch = co_await slots.fence();
  for (int target = 0; target < world.size(); ++target) {
    co_await epoch.put(target, rank * large, mine);
  }
  co_await epoch.close();
  for (std::size_t origin = 0; origin < size; ++origin) {
    expect(has_pattern(slots.local().subspan(origin * large, large), origin));
  }
  co_await slots.close();
}

task<> exchange(comm world) {
  co_await pass_between_all(world, 8);
  co_await pass_between_all(world, large);
  const std::vector<int> ours(100'000, world.rank());
  std::vector<int> sums(ours.size());
  co_await world.allreduce(ours, sums, sum);
  expect(std::ranges::count(sums, world.size() * (world.size() - 1) / 2) == std::ssize(sums));
  co_await use_windows(world);

  std::string line = fmt::format("rank {} uses", world.rank());
  for (int peer = 0; peer < world.size(); ++peer) {
    const std::string name(world.transport(peer));
    line += ' ' + name.substr(0, name.find(' '));
  }
  say(fmt::format("{}, with {} port and {}libfabric", line,
                  count_ports() > inherited_ports ? "a" : "no",
                  has_loaded("libfabric") ? "" : "no "));
  co_await world.barrier();
}

task<> introduce(comm world) {
  co_await world.barrier();
  say(fmt::format("rank {} of {}, {} PMIx", world.rank(), world.size(),
                  has_loaded("libpmix") ? "with" : "without"));
}

/// Rank 0 does nothing. Ranks 1 and 2 wait for it, and then go on together.
task<> miss_rank_0(comm world) {
  if (world.rank() == 1 || world.rank() == 2) {
    co_await sleep_for(100ms);
    const auto got = co_await as_result(world.recv(0, data_tag));
    expect(!got && got.peer() == 0);
    say(fmt::format("{} {}", got.error() == errc::peer_closed ? "closed" : "failed",
                    got.message()));
    co_await pass(world, 3 - world.rank(), 3 - world.rank(), 8);
  }
}

/// Rank 0 makes no call while the others meet.
task<> compute(comm world) {
  if (world.rank() == 0) {
    say("computing");
    std::raise(SIGSTOP);
  } else {
    co_await pass(world, 3 - world.rank(), 3 - world.rank(), 8);
    say("met");
  }
  co_await world.barrier();
}

task<> wait_for_failure(comm world, int peer) {
  const auto got = co_await as_result(world.recv(peer, data_tag));
  expect(got.error() == errc::peer_failed && got.peer() == peer);
}

/// Rank 5 dies.
task<> kill(comm world) {
  co_await pass_between_all(world, 8);
  clock::time_point death = clock::now() + 100ms;
  co_await world.broadcast(5, death);
  co_await world.barrier();
  if (world.rank() == 5) {
    std::this_thread::sleep_until(death);
    say(fmt::format("overslept {}", seconds_since(death)));
    std::raise(SIGKILL);
  }
  co_await wait_for_failure(world, 5);
  say(fmt::format("noticed after {}", seconds_since(death)));
  co_await pass(world, (world.rank() + 1) % 5, (world.rank() + 4) % 5, large);
}

task<> go_on(comm world, int across_the_cut, int on_this_side) {
  if (across_the_cut >= 0) {
    co_await wait_for_failure(world, across_the_cut);
    say("noticed");
  }
  co_await pass(world, on_this_side, on_this_side, large);
  say("went on");
}

task<> call_stopped_rank(comm world) {
  co_await sleep_for(300ms);
  co_await pass(world, 2, 2, large);
}

/// For longer than `peer_timeout`, the host of ranks 4 and 5 is cut off, and rank 2 is stopped. It
/// has met rank 0 by then, but not rank 1.
task<> silence(comm world) {
  const int rank = world.rank();
  const int across_the_cut = std::array{4, 5, -1, -1, 0, 1}.at(static_cast<std::size_t>(rank));
  const int on_this_side = std::array{2, 3, 0, 1, 5, 4}.at(static_cast<std::size_t>(rank));
  co_await pass(world, on_this_side, on_this_side, 8);
  if (across_the_cut >= 0) {
    co_await pass(world, across_the_cut, across_the_cut, 8);
  }
  say("connected");
  if (rank == 2) {
    std::raise(SIGSTOP);
    co_await world.send(0, tag{2}, rank);
    co_await pass(world, 1, 1, large);
  }
  if (rank == 0) {
    co_await when_all(world.recv(2, tag{2}), go_on(world, across_the_cut, on_this_side));
  } else if (rank == 1) {
    co_await when_all(call_stopped_rank(world), go_on(world, across_the_cut, on_this_side));
  } else {
    co_await go_on(world, across_the_cut, on_this_side);
  }
}

/// Twice what /dev/shm can hold on the test's hosts.
task<> large_window(comm world) {
  auto memory = co_await window<std::byte>::allocate(world, 128 * mib / 8);
  std::ranges::fill(memory.local(), std::byte{1});
  auto epoch = co_await memory.fence();
  std::byte last{};
  co_await epoch.get((world.rank() + 1) % world.size(), memory.local().size() - 1, last);
  co_await epoch.close();
  expect(last == std::byte{1});
  co_await memory.close();
}

long kib_of(std::string_view field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field) {
  }
  long amount = 0;
  expect(static_cast<bool>(status >> amount));
  return amount;
}

/// Every pair passes enough small messages to touch all of its rings, and then a large one.
task<> weigh_all_to_all(comm world) {
  const buffer out = pattern(large);
  buffer in(large);
  const std::size_t all = 4 * kib * static_cast<std::size_t>(world.size());
  co_await world.alltoall(std::span(out).first(all), std::span(in).first(all));
  for (int step = 1; step < world.size(); ++step) {
    const int peer = world.rank() ^ step;
    for (std::size_t at = 0; at + 4 * kib < large; at += 4 * kib) {
      co_await when_all(world.send(peer, data_tag, std::span(out).subspan(at, 4 * kib)),
                        world.recv(peer, data_tag, std::span(in).subspan(at, 4 * kib)));
    }
    co_await when_all(world.send(peer, data_tag, out), world.recv(peer, data_tag, in));
  }
  long most = 0;
  co_await world.allreduce(kib_of("VmHWM:"), most, max);
  say(fmt::format("KiB {}", most));
}

task<> weigh_pairs(comm world) {
  co_await pass(world, world.rank() ^ 1, world.rank() ^ 1, 8);
  if (world.rank() == 0) {
    say(fmt::format("KiB {} sockets {}", kib_of("RssAnon:") + kib_of("RssShmem:"),
                    open_sockets().size()));
  }
  co_await pass(world, world.rank() ^ 1, world.rank() ^ 1, 8);
}

int play(std::span<char*> arguments) {
  const std::map<std::string_view, task<> (*)(comm)> scenarios{
      {"exchange", exchange},
      {"introduce", introduce},
      {"miss-rank-0", miss_rank_0},
      {"compute", compute},
      {"kill", kill},
      {"silence", silence},
      {"large-window", large_window},
      {"weigh-all-to-all", weigh_all_to_all},
      {"weigh-pairs", weigh_pairs}};
  for (const std::string_view name : arguments) {
    if (const int status = run(scenarios.at(name)); status != 0) {
      return status;
    }
  }
  return 0;
}

}  // namespace
}  // namespace cofab::test

int main(int argc, char** argv) { return cofab::test::play({argv + 1, argv + argc}); }
