// What `cofab::run` returns, and whom the launcher then blames.

#include "support/checks.hpp"

#include <unistd.h>

#include <csignal>
#include <thread>

namespace cofab::test {
namespace {

task<int> give_rank_plus_five(comm world) { co_return world.rank() + 5; }

TEST_CASE("run returns the status of the application") {
  CHECK(run(give_rank_plus_five) == 5);
  CHECK(run([](comm world) { return world.barrier(); }) == 0);
}

task<int> give_up_on_rank_one(comm world, pid_t& witness) {
  if (world.rank() == 1) {
    co_await world.recv(0, data_tag, witness);
    co_return 3;
  }
  co_await world.send(1, data_tag, ::getpid());
  co_await world.recv(1, data_tag);
  co_return 0;
}

void blames_rank_one(const outcome& ended) {
  CHECK(ended.status == 3);
  CHECK(contains(ended.err, "cofab: rank 0: recv from rank 1 with tag 1"));
  CHECK(ended.err.ends_with("cofab: rank 1 exited with status 3\n"));
}

RANK_TEST("the rank that failed is blamed, and not its witness that exits first",
          .verdict = blames_rank_one) {
  pid_t witness = 0;
  const int status = run([&](comm world) { return give_up_on_rank_one(world, witness); });
  while (witness != 0 && ::kill(witness, 0) == 0) {
    std::this_thread::sleep_for(1ms);
  }
  ::_exit(status);
}

task<> die_on_rank_two(comm world) {
  if (world.rank() == 2) {
    co_await world.recv(0, signal_tag, nothing);
    die();
  }
  co_await world.send(world.rank() == 0 ? destination(2) : no_peer, signal_tag, nothing);
  co_await world.barrier();
}

void blames_the_kill(const outcome& ended) {
  CHECK(ended.status == 128 + SIGKILL);
  CHECK(contains(ended.err, "\ncofab: rank 2 ") != ended.err.starts_with("cofab: rank 2 "));
}

RANK_TEST("a killed rank is blamed for the collective that it breaks", .ranks = {4}, .launches = 10,
          .verdict = blames_the_kill) {
  ::_exit(run(die_on_rank_two));
}

task<> throw_on_rank_one(comm world) {
  if (world.rank() == 1) {
    throw interruption();
  }
  co_await sleep_for(for_ever);
}

void shows_the_exception(const outcome& ended) {
  CHECK(ended.status == 1);
  CHECK(contains(ended.err, "cofab: rank 1: interruption\n"));
}

RANK_TEST("an escaped exception is printed with its rank, and ends the job",
          .verdict = shows_the_exception) {
  ::_exit(run(throw_on_rank_one));
}

void shows_the_setting(const outcome& ended) {
  CHECK(ended.status == 1);
  CHECK(contains(ended.err, "COFAB_SHARED_MEMORY is \"perhaps\""));
}

RANK_TEST("a bad setting is printed, and ends the job",
          .environment = {"COFAB_SHARED_MEMORY=perhaps"}, .verdict = shows_the_setting) {
  ::_exit(run(throw_on_rank_one));
}

}  // namespace
}  // namespace cofab::test
