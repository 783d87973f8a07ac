// Ranks on a host that denies them something, as containers and batch systems do.

#include "support/checks.hpp"
#include "support/system.hpp"

#include <sys/resource.h>

namespace cofab::test {
namespace {

task<> exchange_large(comm world) {
  const int peer = 1 - world.rank();
  for (std::size_t round = 0; round < 4; ++round) {
    buffer got = blank(round % 2 == 0 ? 9 * mib : large);
    co_await when_all(world.send(peer, data_tag, pattern(got.size(), round)),
                      world.recv(peer, data_tag, got));
    CHECK(has_pattern(got, round));
  }
}

RANK_TEST("large messages arrive, in silence, when one rank may not copy between processes") {
  if (this_rank() == 1) {
    deny_cross_process_copies();
  }
  for (int round = 0; round < 5; ++round) {
    with_runtime(exchange_large);
  }
}

JOB_TEST("large messages arrive when copies are denied after they have worked",
         .environment = {"COFAB_WORKERS=1"}) {
  co_await exchange_large(world);
  deny_cross_process_copies();
  co_await exchange_large(world);
}

task<> sleep_and_wake(comm world) {
  constexpr auto length = 200ms;
  co_await world.barrier();
  const auto before = processor_time();
  if (world.rank() == 0) {
    co_await sleep_for(length);
  }
  co_await world.barrier();
  CHECK(processor_time() - before < length / 4);
}

RANK_TEST("without io_uring a rank still sleeps, and wakes for timers and messages") {
  deny_io_uring();
  with_runtime(sleep_and_wake);
}

JOB_TEST("a rank still sleeps when io_uring is denied after it has worked",
         .environment = {"COFAB_WORKERS=1"}) {
  co_await sleep_for(5ms);
  deny_io_uring();
  co_await sleep_and_wake(world);
}

RANK_TEST("shared memory beyond the file size limit is an error, and no signal") {
  const rlimit limit{64 * kib, 64 * kib};
  REQUIRE(::setrlimit(RLIMIT_FSIZE, &limit) == 0);
  runtime member;
  const int peer = 1 - this_rank();
  const result<> connected = member.block_on(as_result(member.world().connect(peer)));
  CHECK_FALSE(connected);
  CHECK(connected.peer() == peer);
  CHECK_MESSAGE(contains(connected.message(), "shared memory"), connected.message());
  announce(std::to_string(this_rank()));
  const std::string other = std::to_string(peer);
  member.block_on(serve_until(other));
}

RANK_TEST("a job starts after one that was killed", .ranks = {4}, .launches = 20) {
  const auto meet = [](runtime& member) { member.block_on(member.world().barrier()); };
  live_in_child([&] {
    runtime member;
    meet(member);
    die();
  });
  runtime member;
  meet(member);
}

}  // namespace
}  // namespace cofab::test
