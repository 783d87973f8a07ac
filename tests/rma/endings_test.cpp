// Epochs and windows that do not end in good order, and ranks that die.

#include "rma/window_service.hpp"
#include "rma/windows.hpp"
#include "support/system.hpp"

#include <sys/resource.h>

namespace cofab::test {
namespace {

constexpr errc aborted = errc::epoch_aborted;

task<> aborted_access(comm world, const window<word>& win) {
  if (world.rank() == 0) {
    // Once before the post and once after it.
    for (int round = 0; round < 2; ++round) {
      auto access = co_await win.start({1});
      if (round == 0) {
        const auto both = co_await as_result(
            with_timeout(when_all(access.put(1, 0, -1), access.complete()), 2ms));
        CHECK(both.error() == errc::timed_out);
      } else {
        co_await when_all(world.send(1, signal_tag, nothing), access.fetch_add(1, 0, 0));
      }
    }
  } else {
    win.local()[0] = 0;
    co_await world.recv(0, signal_tag, nothing);
    for (int round = 0; round < 2; ++round) {
      auto exposure = co_await win.post({0});
      check_error(co_await as_result(exposure.wait()), aborted, 0, "aborted its access epoch");
    }
    CHECK(win.local()[0] == 0);
  }
}

task<> aborted_exposure(comm world, const window<word>& win) {
  if (world.rank() == 0) {
    auto access = co_await win.start({1});
    co_await access.fetch_add(1, 0, 0);
    co_await world.barrier();
    co_await world.barrier();
    check_error(co_await as_result(access.put(1, 0, -1)), aborted, 1, "aborted its exposure");
    check_error(co_await as_result(access.complete()), aborted, 1, "aborted its exposure");
  } else {
    {
      auto exposure = co_await win.post({0});
      check_error(co_await as_result(with_timeout(exposure.wait(), 1ms)), errc::timed_out);
      co_await world.barrier();
    }
    co_await world.barrier();
  }
}

task<> aborted_fence_and_lock(comm world, const window<word>& win) {
  auto fence = co_await win.fence();
  if (world.rank() == 0) {
    check_error(co_await as_result(fence.next()), aborted, 1, "fence");
  }
  fence = {};
  {
    const auto lock = co_await win.lock(0, lock_mode::exclusive);
    co_await lock.put(0, 0, stamped(many, 1));
  }
  co_await world.barrier();
  // An epoch whose result is never taken.
  check_interrupted(co_await as_result(when_all(win.lock(1, lock_mode::exclusive), interrupt())));
  auto lock = co_await win.lock_all();
  co_await lock.unlock();
  fence = co_await win.fence();
  co_await fence.close();
}

/// Rank 1 comes so late that rank 0 has given up, and may get through all the same.
task<> cancelled_fence(comm world, const window<word>& win) {
  auto fence = co_await win.fence();
  if (world.rank() == 0) {
    check_error(co_await as_result(with_timeout(fence.next(), 1ms)), errc::timed_out, 0, "fence");
    announce("gave up");
  } else {
    block_until("gave up");
    const result<> late = co_await as_result(fence.next());
    if (late) {
      check_error(co_await as_result(fence.close()), aborted, 0, "fence");
    }
  }
  fence = co_await win.fence();
  co_await fence.close();
}

/// Rank 0 has not heard of the abort when it puts.
task<> notification_after_an_abort(comm world, const window<word>& win) {
  if (world.rank() == 0) {
    auto access = co_await win.start({1});
    co_await access.fetch_add(1, 0, 0);
    announce("posted");
    block_until("aborted");
    const bool sent = !!co_await as_result(access.put_notify(1, 0, 42, data_tag));
    co_await world.send(1, signal_tag, sent);
    co_return;
  }
  win.local()[0] = 0;
  auto exposure = co_await win.post({0});
  co_await serve_until("posted");
  exposure = {};
  announce("aborted");
  bool sent = false;
  co_await world.recv(0, signal_tag, sent);
  if (sent) {
    const bool told = !!co_await as_result(win.wait_notify(0, data_tag));
    CHECK(told == (win.local()[0] == 42));
  }
}

task<> make_under_a_deadline(comm world) {
  for (int patience = 1; patience < 3000; patience *= 2) {
    const std::chrono::microseconds limit(world.rank() == 0 ? patience : 100'000'000);
    static_cast<void>(co_await as_result(with_timeout(make_window(world, many), limit)));
    co_await world.barrier();
  }
}

task<> drop_soon(access_epoch<word>& access) {
  co_await sleep_for(1ms);
  access = {};
}

task<> abort_under_waiting_operations(const window<word>& win, int self) {
  auto access = co_await win.start({self});
  word got = 0;
  const auto all = co_await when_all(as_result(access.get(self, 0, got)),
                                     as_result(access.complete()), drop_soon(access).in_order());
  check_error(std::get<0>(all), aborted, self);
  check_error(std::get<1>(all), aborted, self);
}

JOB_TEST("an epoch that is destroyed is aborted, and the window stays usable") {
  const int peer = 1 - world.rank();
  auto win = co_await make_window(world, many);
  for (const auto scenario : {aborted_access, aborted_exposure, aborted_fence_and_lock,
                              cancelled_fence, notification_after_an_abort}) {
    co_await scenario(world, win);
    co_await check_window(win, peer);
  }
  co_await abort_under_waiting_operations(win, world.rank());
  co_await win.close();
  co_await make_under_a_deadline(world);
}

std::size_t mapped_windows() {
  return static_cast<std::size_t>(std::ranges::count_if(
      mappings(), [](const std::string& line) { return contains(line, "cofab-window"); }));
}

task<> check_all_fail(const window<word>& win, errc way) {
  auto exposure = co_await win.post({1});
  auto access = co_await win.start({1});
  word got = 0;
  const auto all =
      co_await when_all(as_result(access.get(1, 0, got)), as_result(access.complete()),
                        as_result(exposure.wait()), as_result(win.wait_notify(1, any_tag)));
  std::apply([way](const auto&... each) { (check_error(each, way, 1, "rank 1"), ...); }, all);
  check_error(co_await as_result(win.lock(1, lock_mode::shared)), way, 1, "lock");
  check_error(co_await as_result(win.lock_all()), way, 1, "lock_all");
  check_error(co_await as_result(win.fence()), way, 1, "fence");
}

task<> put_until_refused(const window<word>& win, comm world) {
  auto lock = co_await win.lock(1, lock_mode::shared);
  const words data(many, 1);
  words got(many);
  co_await world.send(1, signal_tag, nothing);
  while (true) {
    co_await when_all(lock.put(1, 0, data), lock.get(1, many, got), lock.put(1, 0, 1), yield());
  }
}

JOB_TEST("a window that is destroyed revokes access at once") {
  auto win = co_await make_window(world, 1);
  if (world.rank() == 0) {
    co_await when_all(check_all_fail(win, aborted), world.send(1, signal_tag, nothing));
    check_error(co_await as_result(win.wait_notify(any_source, any_tag)), aborted, 1);
    check_error(co_await as_result(win.close()), aborted, 1, "close");
    CHECK(win.local().empty());
  } else {
    co_await world.recv(0, signal_tag, nothing);
    win = {};
  }

  // Under transfers, which touch neither the memory afterwards nor the link.
  words memory(2 * many);
  for (const bool attached : {false, true}) {
    auto making = attached ? window<word>::attach(world, memory)
                           : window<word>::allocate(world, memory.size());
    win = co_await making;
    if (world.rank() == 0) {
      check_error(co_await as_result(put_until_refused(win, world)), aborted, 1, "destroyed");
    } else {
      co_await world.recv(0, signal_tag, nothing);
      co_await sleep_for(2ms);
      win = {};
      std::ranges::fill(memory, -1);
    }
    co_await check_exchange(world, 1 - world.rank());
    CHECK((world.rank() == 0 || all_are(memory, -1)));
  }
  win = {};
  co_await world.barrier();
  CHECK(mapped_windows() == 0);
}

RANK_TEST("windows and epochs may be destroyed on a plain thread, and after their runtime") {
  window<word> survivor;
  lock_epoch<word> late;
  runtime member;
  const int peer = 1 - this_rank();
  const window<word> win = member.block_on(make_window(member.world(), 1));
  const exposure_epoch<word> exposure = member.block_on(win.post({peer}));
  static_cast<void>(member.block_on(win.start({peer})));
  check_error(member.block_on(as_result(exposure.wait())), aborted, peer);

  survivor = member.block_on(make_window(member.world(), 1));
  late = member.block_on(survivor.lock(this_rank(), lock_mode::shared));
  member.block_on(member.world().barrier());
}

task<> die_holding_a_lock(comm world) {
  auto win = co_await make_window(world, many);
  auto lock = co_await win.lock(2, lock_mode::exclusive);
  co_await world.ssend(0, signal_tag, nothing);
  co_await world.recv(0, signal_tag, nothing);
  die();
}

task<> survive(comm world) {
  auto win = co_await make_window(world, many);
  if (world.rank() == 0) {
    co_await world.recv(1, signal_tag, nothing);
    const auto both = co_await when_all(as_result(win.lock(2, lock_mode::shared)),
                                        world.send(1, signal_tag, nothing));
    check_error(std::get<0>(both), errc::peer_failed, 1, "held the lock");
    auto lock = co_await win.lock(2, lock_mode::exclusive);
    co_await lock.put(2, 0, stamped(many, 1));
    co_await lock.unlock();
    co_await world.send(2, signal_tag, nothing);
  } else {
    co_await world.recv(0, signal_tag, nothing);
    CHECK(is_stamped(win.local(), 1));
  }
  co_await check_all_fail(win, errc::peer_failed);
  co_await check_exchange(world, 2 - world.rank());
  // The other survivor may be seen to give up first.
  CHECK_FALSE(co_await as_result(win.close()));
  CHECK(mapped_windows() == 0);
  co_await check_exchange(world, 2 - world.rank());
}

RANK_TEST("a rank that dies with a lock fails those that need it, and no others", .ranks = {3}) {
  if (this_rank() == 1) {
    live_in_child([] {
      runtime member;
      member.block_on(die_holding_a_lock(member.world()));
    });
  } else {
    runtime member;
    member.block_on(survive(member.world()));
  }
}

task<> die_under_transfers(comm world) {
  auto win = co_await make_window(world, 2 * many);
  co_await world.recv(0, signal_tag, nothing);
  co_await sleep_for(3ms);
  die();
}

task<> transfer_to_the_dying(comm world) {
  auto win = co_await make_window(world, 2 * many);
  check_error(co_await as_result(put_until_refused(win, world)), errc::peer_failed, 1);
  check_error(co_await as_result(make_window(world, 1)), errc::peer_failed, 1, "window");
}

RANK_TEST("a rank that dies under transfers fails them") {
  if (this_rank() == 1) {
    live_in_child([] {
      runtime member;
      member.block_on(die_under_transfers(member.world()));
    });
  } else {
    runtime member;
    member.block_on(transfer_to_the_dying(member.world()));
  }
}

/// Rank 1 skips the checks of its own side. Rank 0's window is the middle third of its memory.
task<> forge(comm world, detail::window_record what, std::uint64_t offset, words payload) {
  words memory(12);
  const auto win = co_await window<word>::attach(world, std::span(memory).subspan(4, 4));
  if (world.rank() == 1) {
    const detail::member target = win.post({}).opened.window->channel->members[0];
    const auto data = std::as_bytes(std::span(payload));
    const auto header = detail::record_header::make(static_cast<detail::record_kind>(what),
                                                    data.size(), target.context, offset);
    REQUIRE(detail::window_service::inside(*detail::current_worker(), [&](auto& service) {
      return service.send(service.contact(target.peer), header, data);
    }));
  }
  const int peer = 1 - world.rank();
  check_error(co_await as_result(world.recv(peer, data_tag)), errc::peer_failed, peer,
              peer == 1 ? "breaks the protocol" : "");
  CHECK(all_are(memory, 0));
}

RANK_TEST("a target trusts no offset or length from the wire" *
          doctest::skip(!windows_are_attached())) {
  using enum detail::window_record;
  const auto attempt = [](detail::window_record what, std::uint64_t offset, const words& payload) {
    runtime member;
    member.block_on(forge(member.world(), what, offset, payload));
  };
  SUBCASE("a put past the end") { attempt(put, 24, {1, 1}); }
  SUBCASE("a put that wraps") { attempt(put, ~std::uint64_t{7}, {1}); }
  SUBCASE("a get that wraps") { attempt(get, 8, {-8}); }
  SUBCASE("an atomic out of line") { attempt(fetch, 4, {1, 0}); }
  SUBCASE("an unknown reduction") { attempt(accumulate, std::uint64_t{99} << 56, {1}); }
  SUBCASE("a reply to nothing") { attempt(reply, 0, {1}); }
}

JOB_TEST("a window beyond the limit on shared memory works all the same" *
             doctest::skip(!windows_are_mapped()),
         .ranks = {8}) {
  constexpr std::size_t count = 128 * mib / sizeof(word);
  if (world.rank() % 2 == 0) {
    const rlimit files{64 * mib, 64 * mib};
    REQUIRE(setrlimit(RLIMIT_FSIZE, &files) == 0);
  }
  auto win = co_await window<word>::allocate(world, count);
  auto fence = co_await win.fence();
  for (const int step : {1, 2}) {
    co_await fence.accumulate((world.rank() + step) % world.size(), count - 1, step, sum);
  }
  co_await fence.close();
  CHECK(win.local().back() == 3);
  co_await win.close();
}

}  // namespace
}  // namespace cofab::test
