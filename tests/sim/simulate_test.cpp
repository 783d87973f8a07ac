// `simulate` as its users meet it, and what ranks do about a death.

#include "support/checks.hpp"
#include "support/variable.hpp"

#include <malloc.h>

#include <algorithm>
#include <bit>
#include <set>
#include <thread>

namespace cofab::test {
namespace {

using run_ending = simulation_result::ending;
using rank_ending = simulated_rank::ending;

void check_passed(const simulation_result& ended) {
  INFO(ended.text());
  CHECK(static_cast<bool>(ended));
}

/// The same plan with many seeds.
void check_seeds_pass(task<> (*app)(comm), simulation plan) {
  for (plan.seed = 0; plan.seed < 50; ++plan.seed) {
    check_passed(simulate(app, plan));
  }
}

task<> note_arrivals(comm world, std::vector<int>& order) {
  if (world.rank() != 0) {
    co_await world.send(0, data_tag, nothing);
  }
  for (int left = world.rank() == 0 ? world.size() - 1 : 0; left != 0; --left) {
    order.push_back((co_await world.recv(any_source, data_tag, nothing)).source);
  }
}

task<> note_turn(int name, std::vector<int>& order) {
  co_await yield();
  order.push_back(name);
}

task<> note_turns(std::vector<int>& order) {
  co_await when_all(note_turn(1, order), note_turn(2, order), note_turn(3, order));
}

TEST_CASE("the seed alone decides the order of messages and of tasks") {
  const auto orders_under = [](std::uint64_t seed) {
    std::array<std::vector<int>, 3> seen;
    check_passed(simulate([&](const comm& world) { return note_arrivals(world, seen[0]); },
                          {.ranks = 4, .seed = seed}));
    check_passed(simulate([&](const comm&) { return note_turns(seen[1]); },
                          {.ranks = 1, .seed = seed, .workers = 4}));
    check_passed(
        simulate([&](const comm&) { return note_turns(seen[2]); }, {.ranks = 1, .seed = seed}));
    return seen;
  };
  std::array<std::set<std::vector<int>>, 3> distinct;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const auto seen = orders_under(seed);
    const variable workers("COFAB_WORKERS", "3");
    CHECK(seen == orders_under(seed));
    for (std::size_t i = 0; i < seen.size(); ++i) {
      distinct.at(i).insert(seen.at(i));
    }
  }
  CHECK(distinct[0].size() == 6);
  CHECK(distinct[1].size() == 6);
  CHECK(distinct[2].size() == 1);
}

task<> outwait_a_computation(comm world) {
  if (world.rank() == 0) {
    co_await busy_for(48h);
    co_await world.send(1, data_tag, nothing);
  } else {
    co_await sleep_for(1s);
    check_error(co_await as_result(with_timeout(world.connect(0), 24h)), errc::timed_out, 0);
    co_await world.recv(0, data_tag, nothing);
  }
}

TEST_CASE("time is virtual, and a rank that computes neither polls nor counts as dead") {
  const simulation_result ended = simulate(outwait_a_computation, {.seed = 1});
  check_passed(ended);
  CHECK(ended.elapsed >= 48h);
  CHECK(ended.elapsed < 48h + 1s);
  CHECK(simulate(outwait_a_computation, {.time_limit = 1h}).end == run_ending::time_limit);
}

TASK_TEST("outside a simulation, busy_for takes real time") {
  const auto start = std::chrono::steady_clock::now();
  co_await busy_for(2ms);
  CHECK(std::chrono::steady_clock::now() - start >= 2ms);
}

task<int> end_in_three_ways(comm world) {
  if (world.rank() == 2) {
    throw std::runtime_error("no input");
  }
  co_return world.rank() * 7;
}

TEST_CASE("the result tells how each rank ended") {
  const simulation_result ended = simulate(end_in_three_ways, {.ranks = 3, .seed = 5});
  CHECK(!ended);
  CHECK(ended.end == run_ending::finished);
  CHECK(ended.ranks[0].status == 0);
  CHECK(ended.ranks[1].status == 7);
  CHECK(ended.ranks[2].end == rank_ending::threw);
  CHECK(contains(ended.text(), "seed 5: finished"));
  CHECK(contains(ended.text(), "rank 1 returned 7\nrank 2 threw: no input\n"));
}

constexpr std::uint32_t guilty_line = std::source_location::current().line() + 4;

task<> both_receive_first(comm world, std::shared_ptr<int> witness) {
  const auto win = co_await window<int>::allocate(world, 1);
  co_await world.recv(1 - world.rank(), data_tag, *witness);
}

task<> leave_a_message_behind(comm world) {
  if (world.rank() == 0) {
    co_await world.bsend(1, data_tag, pattern(large));
  } else {
    co_await sleep_for(for_ever);
  }
}

TEST_CASE("a deadlock is reported at once, and its tasks are destroyed") {
  const auto witness = std::make_shared<int>();
  const simulation_result ended =
      simulate([&](const comm& world) { return both_receive_first(world, witness); });
  CHECK(ended.end == run_ending::deadlock);
  CHECK(ended.elapsed < 1s);
  CHECK(ended.ranks[0].end == rank_ending::unfinished);
  CHECK(witness.use_count() == 1);
  const job_report report = ended.report.value_or(job_report());
  REQUIRE(report.findings.size() == 1);
  CHECK(report.findings[0].kind == finding::sort::cycle);
  CHECK(report.findings[0].lines[0].line == guilty_line);
  CHECK(contains(ended.text(), to_string(report)));
  CHECK(simulate(leave_a_message_behind).end == run_ending::deadlock);
}

task<> poll_in_vain(comm world) {
  for (bool found = false; !found;) {
    found = (co_await world.try_probe(0, data_tag)).has_value();
  }
}

TEST_CASE("a task that polls for ever is a livelock" * slow()) {
  CHECK(simulate(poll_in_vain, {.ranks = 1}).end == run_ending::livelock);
}

TASK_TEST("a bad plan is refused") {
  check_error(outcome_of([] { std::ignore = simulate(poll_in_vain); }), errc::invalid_argument, -1,
              "inside a task");
  std::thread([] {
    const auto check_refused = [](const simulation& plan, std::string_view text) {
      check_error(outcome_of([&] { std::ignore = simulate(poll_in_vain, plan); }),
                  errc::invalid_argument, -1, text);
    };
    check_refused({.ranks = 0}, "ranks is 0");
    check_refused({.ranks = 1'000'000}, "from 1 to 4096");
    check_refused({.workers = 0}, "workers is 0");
    check_refused({.crashes = {{.rank = 2}}}, "a crash names rank 2");
    check_refused({.crashes = {{.at = -1s}}}, "a crash has a negative time");
    check_refused({.partitions = {{.ranks = {-1}}}}, "a partition names rank -1");
  }).join();
  co_return;
}

task<> watch_two_die(comm world) {
  co_await sleep_for(world.rank() % 2 == 1 ? for_ever : 0h);
  const std::array deaths{co_await world.next_failure(), co_await world.next_failure()};
  CHECK(deaths == std::array{3, 1});
  const comm survivors = co_await world.shrink();
  CHECK(survivors.size() == 2);
  CHECK(survivors.rank() == world.rank() / 2);
  co_await check_exchange(survivors, 1 - survivors.rank());
  if (survivors.rank() == 0) {
    check_error(co_await as_result(survivors.next_failure()), errc::peer_closed, 1, "next_failure");
  }
}

TEST_CASE("next_failure yields each death once, and shrink leaves the dead out") {
  check_seeds_pass(watch_two_die,
                   {.ranks = 4, .crashes = {{.rank = 3, .at = 0s}, {.rank = 1, .at = 1s}}});
}

/// Rank 1 is in touch with rank 0 only, and would wait for it. Rank 0 knows better than to come.
task<> skip_the_doomed_barrier(comm world) {
  if (world.rank() == 0) {
    check_error(co_await as_result(world.recv(3, data_tag)), errc::peer_failed, 3);
    co_await world.recv(1, signal_tag);
  } else if (world.rank() == 1) {
    check_error(co_await as_result(world.barrier()), errc::peer_failed, 3, "barrier: rank 3");
    co_await world.send(0, signal_tag, nothing);
  } else {
    co_await sleep_for(1min);
  }
}

TEST_CASE("a collective fails on a rank that waits for the dead one only indirectly") {
  check_seeds_pass(skip_the_doomed_barrier, {.ranks = 4, .crashes = {{.rank = 3, .at = 1s}}});
}

/// Rank 1 comes when rank 4, which cancelled, has gone, and rank 0 has given the barrier up.
task<> come_late_to_a_cancelled_barrier(comm world) {
  if (world.rank() == 4) {
    check_error(co_await as_result(with_timeout(world.barrier(), 1ms)), errc::timed_out, 4);
    co_await sleep_for(1ms);
    co_return;
  }
  co_await busy_for(world.rank() == 1 ? 1s : 0s);
  check_error(co_await as_result(world.barrier()), errc::cancelled, 4);
  if (world.rank() < 2) {
    co_await check_exchange(world, 1 - world.rank());
  }
}

TEST_CASE("a rank that comes late learns that a collective has failed") {
  check_seeds_pass(come_late_to_a_cancelled_barrier, {.ranks = 5});
}

task<> wait_for_a_computing_partner(comm world) {
  co_await world.barrier();
  if (world.rank() == 1) {
    check_error(co_await as_result(with_timeout(world.barrier(), 2s)), errc::peer_failed, 3);
  } else {
    co_await when_all(busy_for(1h), busy_for(1h));
  }
}

TEST_CASE(
    "a collective that is under way fails soon after a death, although its partner computes") {
  const simulation plan{.ranks = 4, .crashes = {{.rank = 3, .at = 1s}}};
  check_seeds_pass(wait_for_a_computing_partner, plan);
  CHECK(simulate(wait_for_a_computing_partner, plan).elapsed >= 2h);
}

task<> cancel_a_shrink_late(comm world) {
  co_await world.barrier();
  const auto shrunk =
      co_await as_result(with_timeout(world.shrink(), world.rank() == 2 ? 30us : 1s));
  if (shrunk) {
    const result<> met = co_await as_result(shrunk->barrier());
    CHECK((met || met.error() == errc::cancelled));
  }
  co_await world.barrier();
}

TEST_CASE("nobody waits on a communicator for a rank that cancelled the making of it") {
  check_seeds_pass(cancel_a_shrink_late, {.ranks = 3});
}

task<> throw_and_linger(comm world) {
  if (world.rank() == 0) {
    co_await world.bsend(1, data_tag, pattern(large));
    throw interruption();
  }
  co_await busy_for(1h);
}

TEST_CASE("a crash does not hide that the rank had thrown") {
  CHECK(simulate(throw_and_linger, {.crashes = {{.rank = 0, .at = 100ms}}}).ranks[0].error ==
        "interruption");
}

task<> notify_behind_a_flood(comm world) {
  constexpr int flood = 45;
  auto win = co_await window<int>::allocate(world, 1);
  if (world.rank() == 0) {
    for (int i = 0; i < flood; ++i) {
      co_await world.bsend(1, data_tag, pattern(32 * kib));
    }
    const auto access = co_await win.start({1});
    co_await access.put_notify(1, 0, flood, signal_tag);
    co_await access.complete();
  } else {
    const auto exposure = co_await win.post({0});
    co_await exposure.wait();
    CHECK((co_await win.wait_notify(0, signal_tag)).bytes == sizeof(int));
    for (int i = 0; i < win.local()[0]; ++i) {
      const message got = co_await world.recv(0, data_tag);
      CHECK(has_pattern(got.bytes()));
    }
  }
  co_await win.close();
}

TEST_CASE("a notification queues although messages have used up the credit") {
  check_seeds_pass(notify_behind_a_flood, {});
}

task<> cancel_a_shrink(comm world) {
  if (world.rank() == 0) {
    check_error(co_await as_result(with_timeout(world.shrink(), 1s)), errc::timed_out, 0);
  } else {
    co_await sleep_for(2s * (world.rank() - 1));
    check_error(co_await as_result(world.shrink()), errc::cancelled, 0, "shrink: rank 0 cancelled");
  }
  CHECK((co_await world.shrink()).size() == 3);
}

TEST_CASE("cancelling a shrink fails it everywhere") {
  check_seeds_pass(cancel_a_shrink, {.ranks = 3});
}

task<> shrink_across_a_partition(comm world, std::vector<int>& sizes) {
  co_await world.barrier();
  co_await sleep_for(2s);
  const comm side = co_await world.shrink();
  sizes[static_cast<std::size_t>(world.rank())] = side.size();
}

TEST_CASE("a partition divides the job only if it outlasts peer_timeout") {
  const auto sizes_after = [](simulation::duration length) {
    std::vector<int> sizes(5);
    check_passed(
        simulate([&](const comm& world) { return shrink_across_a_partition(world, sizes); },
                 {.ranks = 5, .partitions = {{.ranks = {1, 3}, .at = 1s, .lasting = length}}}));
    return sizes;
  };
  CHECK(sizes_after(29s) == std::vector{5, 5, 5, 5, 5});
  CHECK(sizes_after(1h) == std::vector{3, 2, 3, 2, 3});
}

task<> add_up_ranks(comm world, std::size_t& heap) {
  int total = world.rank();
  co_await world.allreduce(total, sum);
  CHECK(total == world.size() * (world.size() - 1) / 2);
  heap = std::max(heap, world.rank() == 0 ? mallinfo2().uordblks : 0);
}

TEST_CASE("connections and the steps of a collective grow with the logarithm of the ranks") {
  for (const unsigned ranks : {4U, 16U, 64U, 256U, 1024U}) {
    const std::size_t before = mallinfo2().uordblks;
    std::size_t heap = before;
    const simulation_result ended =
        simulate([&](const comm& world) { return add_up_ranks(world, heap); },
                 {.ranks = static_cast<int>(ranks), .ranks_per_host = 8});
    check_passed(ended);
    const std::size_t connections =
        std::ranges::max(ended.ranks, {}, &simulated_rank::connections).connections;
    const std::size_t frames =
        std::ranges::max(ended.ranks, {}, &simulated_rank::frames_sent).frames_sent;
    MESSAGE(ranks, " ranks; each has ", connections, " connections, ", frames, " frames, ",
            (heap - before) / ranks / kib, " KiB");
    CHECK(connections == static_cast<std::size_t>(std::countr_zero(ranks)));
    CHECK(frames == connections);
  }
}

}  // namespace
}  // namespace cofab::test
