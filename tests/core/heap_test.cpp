// How much the library allocates.

#include "support/heap.hpp"
#include "support/checks.hpp"

#include <algorithm>
#include <thread>

namespace cofab::test {
namespace {

enum class style { one_by_one, together, after_sleep, buffered, persistent };

task<> exchange(comm world, style how, int rounds) {
  const int peer = 1 - world.rank();
  int round = 0;
  int got = -1;
  const std::array sends{world.persistent_send(peer, data_tag, round, send_mode::buffered),
                         world.persistent_send(peer, data_tag, round, send_mode::synchronous)};
  const persistent_recv_handle recv = world.persistent_recv(any_source, data_tag, got);
  for (; round < rounds; ++round) {
    if (how == style::after_sleep && world.rank() == round % 2) {
      std::this_thread::sleep_for(1ms);
    }
    if (how == style::together) {
      co_await when_all(world.recv(any_source, any_tag, got),
                        world.ssend(peer, data_tag, int{round}));
    } else if (how == style::buffered) {
      co_await world.bsend(peer, data_tag, int{round});
      co_await world.bsend(peer, data_tag, joined(round, nothing));
      co_await world.flush();
      co_await world.probe(peer, data_tag);
      co_await world.try_recv(any_source, data_tag, got);
      co_await world.recv(peer, data_tag, got);
    } else if (how == style::persistent) {
      co_await when_all(when_all(sends), recv, world.recv(peer, data_tag, got));
    } else {
      co_await world.send(peer, data_tag, round);
      co_await world.recv(peer, data_tag, got);
    }
    CHECK(got == round);
  }
}

task<> check_no_allocation(comm world, style how, int rounds) {
  co_await exchange(world, how, 20);
  const std::size_t before = heap::allocations();
  co_await exchange(world, how, rounds);
  // A queue or pool may yet reach a new high-water mark, as timing has it.
  const std::size_t allocations = heap::allocations() - before;
  CHECK(allocations < 20);
}

JOB_TEST("small messages need no heap once warm", .environment = {"COFAB_WORKERS=1"}) {
  SUBCASE("one by one") { co_await check_no_allocation(world, style::one_by_one, 5000); }
  SUBCASE("under when_all") { co_await check_no_allocation(world, style::together, 1000); }
  SUBCASE("buffered") { co_await check_no_allocation(world, style::buffered, 1000); }
  SUBCASE("persistent") { co_await check_no_allocation(world, style::persistent, 1000); }
  SUBCASE("when the receiver sleeps") {
    co_await check_no_allocation(world, style::after_sleep, 100);
  }
}

TEST_CASE("a thread that has freed many blocks of one size still keeps those of another") {
  std::thread([] {
    std::vector<void*> burst(100'000);
    std::ranges::generate(burst, [] { return detail::allocate_block(64); });
    for (void* const block : burst) {
      detail::free_block(block, 64);
    }
    const std::size_t before = heap::allocations();
    for (int i = 0; i < 1000; ++i) {
      detail::free_block(detail::allocate_block(1000), 1000);
    }
    CHECK(heap::allocations() - before == 1);
  }).join();
}

task<> fail_collectives(comm world, int count) {
  for (int i = 0; i < count; ++i) {
    const int root = world.rank() == 1 ? -1 : 0;
    check_error(co_await as_result(world.broadcast(root, i)), errc::invalid_argument, 1);
    co_await world.barrier();
  }
}

JOB_TEST("collectives that fail leave nothing behind", .ranks = {4},
         .environment = {"COFAB_SHARED_MEMORY=1",
                         "COFAB_PROVIDER=", "COFAB_TEST_TRANSPORT=shared memory"}) {
  co_await fail_collectives(world, 200);
  heap::mark();
  co_await fail_collectives(world, 2000);
  CHECK(heap::peak_growth() < 64 * kib);
}

/// Three ranks send as fast as they can, while rank 0 takes the messages of one after another.
task<> check_flood(comm world, std::uint64_t count) {
  if (world.rank() != 0) {
    std::vector<send_op> batch;
    for (std::uint64_t i = 0; i < count; ++i) {
      batch.push_back(world.send(0, data_tag, std::uint64_t{i}));
      if (batch.size() == 500) {
        co_await when_all(batch);
      }
    }
    co_await when_all(batch);
    co_return;
  }
  co_await when_all(world.connect(1), world.connect(2), world.connect(3));
  heap::mark();
  std::uint64_t misplaced = 0;
  for (int sender = 1; sender < world.size(); ++sender) {
    for (std::uint64_t i = 0; i < count; ++i) {
      std::uint64_t got = 0;
      co_await world.recv(sender, data_tag, got);
      misplaced += got != i ? 1 : 0;
    }
  }
  CHECK(misplaced == 0);
  CHECK(heap::peak_growth() < 24 * mib);
}

JOB_TEST("a flooded receiver holds a bounded amount, and loses nothing", .ranks = {4}) {
  co_await check_flood(world, 100'000);
}

JOB_TEST("the bound holds for a million messages from each sender" * slow(), .ranks = {4}) {
  co_await check_flood(world, 1'000'000);
}

}  // namespace
}  // namespace cofab::test
