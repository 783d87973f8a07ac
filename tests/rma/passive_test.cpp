// Locks and atomics.

#include "rma/windows.hpp"

namespace cofab::test {
namespace {

/// Reads, yields and writes, which loses updates unless the lock excludes.
task<> increment(const window<word>& win, int times) {
  for (int i = 0; i < times; ++i) {
    std::array<word, 2> pair{};
    auto writer = co_await win.lock(0, lock_mode::exclusive);
    co_await writer.get(0, 0, pair);
    co_await writer.put(0, 0, pair[0] + 1);
    co_await writer.flush();
    co_await yield();
    co_await writer.put(0, 1, pair[1] + 1);
    co_await writer.unlock();

    auto locking = i % 8 == 0 ? win.lock_all() : win.lock(0, lock_mode::shared);
    auto reader = co_await locking;
    co_await reader.get(0, 0, pair);
    co_await reader.unlock();
    REQUIRE(pair[0] == pair[1]);
  }
}

task<> contend(comm world) {
  constexpr int times = 24;
  auto win = co_await make_window(world, 2);
  co_await when_all(increment(win, times), increment(win, times), increment(win, times));
  co_await world.barrier();
  CHECK(all_are(win.local(), world.rank() == 0 ? 3 * times * world.size() : 0));
  co_await win.close();
}

task<> mix_atomics(comm world, word times) {
  auto win = co_await make_window(world, world.rank() == 0 ? 1024 : 0);
  auto all = co_await win.lock_all();
  const words ones(1024, 1);
  words fetched(static_cast<std::size_t>(times), -1);
  for (word& each : fetched) {
    if (world.rank() == 1) {
      co_await all.accumulate(0, 0, ones, sum);
    } else {
      each = co_await all.fetch_add(0, 0, 1);
    }
  }
  co_await all.unlock();
  words everything(fetched.size() * 3);
  co_await world.allgather(fetched, everything);
  if (world.rank() == 0) {
    CHECK(win.local()[0] == 3 * times);
    CHECK(all_are(win.local().subspan(1), times));
    std::erase(everything, -1);
    std::ranges::sort(everything);
    CHECK(std::ranges::adjacent_find(everything) == everything.end());
  }
  co_await win.close();
}

task<> hold_and_note(const window<word>& win, lock_mode mode) {
  auto lock = co_await win.lock(0, mode);
  const word place = co_await lock.fetch_add(0, 0, 1);
  co_await lock.put(0, static_cast<std::size_t>(place + 1), mode == lock_mode::shared ? 1 : 2);
  co_await lock.unlock();
}

/// Once the answer is here, `rank` has dealt with all that we sent before.
task<> round_trip(comm world, int rank) { co_await world.ssend(rank, data_tag, nothing); }

task<> pass_on(comm world, int next) {
  co_await round_trip(world, 0);
  co_await world.send(next, signal_tag, nothing);
}

/// A reader that comes after a waiting writer does not pass it, though a reader has the lock.
task<> readers_do_not_starve_a_writer(comm world) {
  auto win = co_await make_window(world, 3);
  if (world.rank() == 0) {
    auto first = co_await win.lock(0, lock_mode::shared);
    auto second = co_await win.lock(0, lock_mode::shared);
    co_await second.unlock();
    co_await world.send(1, signal_tag, nothing);
    co_await when_all(world.recv(1, data_tag, nothing), world.recv(2, data_tag, nothing),
                      world.recv(2, signal_tag, nothing));
    check_error(co_await as_result(with_timeout(win.lock(0, lock_mode::shared), 2ms)),
                errc::timed_out, 0, "lock");
    CHECK(win.local()[0] == 0);
    co_await first.unlock();
  } else {
    co_await world.recv(world.rank() - 1, signal_tag, nothing);
    const lock_mode mode = world.rank() == 1 ? lock_mode::exclusive : lock_mode::shared;
    co_await when_all(hold_and_note(win, mode).in_order(),
                      pass_on(world, (world.rank() + 1) % 3).in_order());
  }
  co_await world.barrier();
  CHECK(std::ranges::equal(win.local(), world.rank() == 0 ? words{2, 2, 1} : words(3)));
  co_await win.close();
}

task<> three_ranks(comm world, word atomics) {
  co_await contend(world);
  co_await mix_atomics(world, atomics);
  co_await readers_do_not_starve_a_writer(world);
}

JOB_TEST("locks exclude and are fair, and atomics lose nothing", .ranks = {3}) {
  co_await three_ranks(world, windows_are_mapped() ? 10'000 : 300);
}

RANK_TEST("the same when ranks on one host and remote ones mix" *
              doctest::skip(!windows_are_mapped()),
          .ranks = {3}) {
  with_mixed_paths(3, [](const comm& world) { return three_ranks(world, 10'000); });
}

JOB_TEST("many ranks contend for a lock" * doctest::skip(expected_transport() != "shared memory"),
         .ranks = {8}) {
  co_await contend(world);
}

template <class T, class Op>
task<> check_accumulate(const lock_epoch<T>& lock, int peer, T first, T second, Op op, T expected) {
  co_await lock.put(peer, 1, first);
  co_await lock.accumulate(peer, 1, second, op);
  std::array<T, 3> got{};
  co_await lock.get(peer, 0, got);
  CHECK(got == std::array<T, 3>{0, expected, 0});
}

template <class T>
task<> atomics_of(comm world, lock_mode mode) {
  const int peer = 1 - world.rank();
  auto win = co_await window<T>::allocate(world, 3);
  auto lock = co_await win.lock(peer, mode);
  co_await check_accumulate<T>(lock, peer, 6, 3, sum, 9);
  co_await check_accumulate<T>(lock, peer, 6, 3, product, 18);
  co_await check_accumulate<T>(lock, peer, 6, static_cast<T>(-3), min,
                               std::min<T>(6, static_cast<T>(-3)));
  co_await check_accumulate<T>(lock, peer, 6, 3, max, 6);
  if constexpr (std::integral<T>) {
    co_await check_accumulate<T>(lock, peer, 6, 3, bit_and, 2);
    co_await check_accumulate<T>(lock, peer, 6, 3, bit_or, 7);
    co_await check_accumulate<T>(lock, peer, 6, 3, bit_xor, 5);
    co_await check_accumulate<T>(lock, peer, 6, 0, logical_and, 0);
    co_await check_accumulate<T>(lock, peer, 6, 0, logical_or, 1);
  }
  co_await check_accumulate<T>(lock, peer, 6, 3, replace, 3);
  const auto old = co_await when_all(lock.fetch_add(peer, 1, 4), lock.compare_swap(peer, 1, 0, 50),
                                     lock.compare_swap(peer, 1, 7, 20), lock.exchange(peer, 1, 30));
  CHECK(old == std::tuple<T, T, T, T>(3, 7, 7, 20));
  co_await lock.unlock();
  co_await world.barrier();
  CHECK(win.local()[1] == 30);
  co_await win.close();
}

/// Small operations travel in frames and large ones past them, yet each sees the one before.
task<> operations_keep_their_order(comm world) {
  const int peer = 1 - world.rank();
  auto win = co_await make_window(world, many);
  auto lock = co_await win.lock(peer, lock_mode::shared);
  words got(many);
  for (word round = 1; round <= 10; ++round) {
    co_await lock.put(peer, 5, -1);
    co_await lock.put(peer, 0, stamped(many, round));
    co_await lock.accumulate(peer, 0, words(many, 1'000'003), sum);
    co_await lock.get(peer, 0, got);
    REQUIRE(is_stamped(got, round + 1));
  }
  co_await lock.get(peer, many, std::span<word>());
  co_await lock.accumulate(peer, 0, std::span<word>(), sum);
  co_await lock.unlock();
  co_await win.close();
}

/// After a flush the origin blocks outside the library, and the target sees the data.
task<> flush_makes_visible(comm world) {
  auto win = co_await make_window(world, many);
  for (const std::size_t count : {std::size_t{1}, std::size_t{3000}, many}) {
    const std::string name = std::to_string(count);
    if (world.rank() == 0) {
      auto all = co_await win.lock_all();
      co_await all.put(1, 0, stamped(count, static_cast<word>(count)));
      co_await all.flush();
      announce("flushed" + name);
      block_until("seen" + name);
      co_await all.unlock();
    } else {
      co_await serve_until("flushed" + name);
      CHECK(is_stamped(win.local().first(count), static_cast<word>(count)));
      announce("seen" + name);
    }
  }
  co_await win.close();
}

task<> needs_no_help_on_one_host(comm world) {
  auto win = co_await make_window(world, many);
  if (world.rank() == 0) {
    block_until("asleep");
    auto lock = co_await win.lock(1, lock_mode::exclusive);
    co_await lock.put(1, 0, stamped(many, 1));
    CHECK(co_await lock.fetch_add(1, 0, 0) == stamped(1, 1)[0]);
    co_await lock.unlock();
    announce("unlocked");
  } else {
    announce("asleep");
    block_until("unlocked");
    CHECK(is_stamped(win.local(), 1));
  }
  co_await win.close();
}

task<> cancelled_requests_leave_the_queue(comm world) {
  auto win = co_await make_window(world, 1);
  lock_epoch<word> held;
  if (world.rank() == 0) {
    held = co_await win.lock(0, lock_mode::exclusive);
  }
  co_await world.barrier();
  check_error(co_await as_result(
                  with_timeout(when_all(win.lock(0, lock_mode::exclusive), win.lock_all()), 2ms)),
              errc::timed_out, 0);
  co_await world.barrier();
  if (world.rank() == 0) {
    // Long enough for the waiter to fall asleep.
    co_await sleep_for(5ms);
    co_await held.unlock();
    block_until("woken");
  } else if (windows_are_mapped()) {
    auto lock = co_await win.lock(0, lock_mode::exclusive);
    co_await lock.unlock();
  }
  announce("woken");
  auto lock = co_await win.lock(0, lock_mode::exclusive);
  co_await lock.unlock();
  co_await win.close();
}

/// The exclusive lock does not keep out the origins of an exposure.
task<> atomics_mix_across_epochs(comm world) {
  constexpr word rounds = 300;
  auto win = co_await make_window(world, 1024);
  if (world.rank() == 0) {
    const words ones(1024, 1);
    auto lock = co_await win.lock(0, lock_mode::exclusive);
    auto exposure = co_await win.post({1});
    co_await world.barrier();
    for (word round = 0; round < rounds; ++round) {
      co_await lock.accumulate(0, 0, ones, sum);
    }
    co_await when_all(lock.unlock(), exposure.wait());
    CHECK(all_are(win.local(), 2 * rounds));
  } else {
    auto access = co_await win.start({0});
    co_await world.barrier();
    for (word round = 0; round < rounds; ++round) {
      co_await access.accumulate(0, 0, words(1024, 1), sum);
    }
    co_await access.complete();
  }
  co_await win.close();
}

JOB_TEST("passive targets, between two ranks") {
  co_await atomics_of<double>(world, lock_mode::shared);
  co_await atomics_of<std::int8_t>(world, lock_mode::shared);
  co_await atomics_of<std::uint32_t>(world, lock_mode::exclusive);
  co_await operations_keep_their_order(world);
  co_await atomics_mix_across_epochs(world);
  co_await flush_makes_visible(world);
  co_await cancelled_requests_leave_the_queue(world);
  if (windows_are_mapped()) {
    co_await needs_no_help_on_one_host(world);
  }
}

}  // namespace
}  // namespace cofab::test
