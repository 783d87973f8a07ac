// Jobs on several hosts, and what becomes of them when a rank or a host falls silent.

#include "cluster/site.hpp"

#include <csignal>
#include <thread>

namespace cofab::test {
namespace {

using clock = std::chrono::steady_clock;

/// With a `slack` of 1 these check the promised times, which needs a machine that is otherwise
/// idle.
void kill_a_rank(double slack) {
  const site place;
  six_ranks ranks(place, {COFAB_RANK_PROGRAM, "kill"}, {"COFAB_PEER_TIMEOUT=1h"});
  const outcome victim = ranks[5].wait();
  CHECK(victim.status == 128 + SIGKILL);
  for (int rank = 0; rank < 5; ++rank) {
    CHECK(figure_after("noticed after", output_of(ranks[rank].wait())) -
              figure_after("overslept", victim.out) <
          slack);
  }
}

void stop_a_rank_and_cut_off_a_host(double slack) {
  constexpr auto peer_timeout = 3s;
  const site place;
  six_ranks ranks(place, {COFAB_RANK_PROGRAM, "silence"}, {"COFAB_PEER_TIMEOUT=3s"});
  for (int rank = 0; rank < 6; ++rank) {
    REQUIRE_MESSAGE(ranks[rank].wait_for_out("connected"), ranks[rank].so_far().err);
  }
  output_of(run_process(place.control({"cut", "h2"})));
  const clock::time_point cut = clock::now();
  for (const int rank : {0, 1, 4, 5}) {
    REQUIRE_MESSAGE(ranks[rank].wait_for_out("noticed"), ranks[rank].so_far().err);
  }
  CHECK(std::chrono::duration<double>(clock::now() - cut) / peer_timeout <= slack);
  for (const int rank : {1, 3, 4, 5}) {
    REQUIRE_MESSAGE(ranks[rank].wait_for_out("went on"), ranks[rank].so_far().err);
  }
  // Meanwhile ranks 0 and 1 wait for the stopped rank.
  std::this_thread::sleep_until(cut + peer_timeout + 1s);
  ::kill(-ranks[2].pid(), SIGCONT);
  CHECK(occurrences(ranks.finish(), "went on") == 6);
}

TEST_CASE("shared memory and libfabric mix in a job, which avoids dead-end bridges") {
  const site place;
  check_exchanged(six_ranks(place, {COFAB_RANK_PROGRAM, "exchange"}).finish(), 6, 2);
  check_heat(six_ranks(place, heat_solver()).finish());
  check_exchanged(
      six_ranks(place, {COFAB_RANK_PROGRAM, "exchange"}, {"COFAB_SHARED_MEMORY=0"}).finish(), 6, 1);
}

TEST_CASE("a job that is told to use the dead end fails, and names the address") {
  const site place;
  six_ranks ranks(place, {COFAB_RANK_PROGRAM, "exchange"}, {"COFAB_INTERFACE=docker0"});
  std::string complaints;
  for (int rank = 0; rank < 6; ++rank) {
    const outcome ended = ranks[rank].wait();
    check_refused(ended, "rank");
    complaints += ended.err;
  }
  CHECK_MESSAGE(contains(complaints, "172.17.0.1"), complaints);
}

TEST_CASE("windows may be larger than a container's /dev/shm") {
  const site place;
  output_of(run_process(
      place.on(0, {COFAB_COMMAND, "run", "-n", "8", COFAB_RANK_PROGRAM, "large-window"})));
}

TEST_CASE("a killed rank is noticed on every host, and the rest go on") { kill_a_rank(10); }

TEST_CASE("a partition is reported on both sides, and a stopped rank is not") {
  stop_a_rank_and_cut_off_a_host(5);
}

TEST_CASE("a death is noticed within 1 s, and a partition within peer_timeout" * slow()) {
  kill_a_rank(1);
  stop_a_rank_and_cut_off_a_host(1);
}

}  // namespace
}  // namespace cofab::test
