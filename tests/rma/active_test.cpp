// PSCW epochs, fences, layouts, notifications, and mistakes with them.

#include "rma/windows.hpp"

#include <limits>
#include <numeric>
#include <random>

namespace cofab::test {
namespace {

template <class Epoch, class Data>
concept can_put = requires(Epoch epoch, Data&& data) { epoch.put(0, 0, std::forward<Data>(data)); };

template <class Epoch, class Data>
concept can_get = requires(Epoch epoch, Data&& data) { epoch.get(0, 0, std::forward<Data>(data)); };

template <class T, class Op>
concept can_accumulate =
    requires(lock_epoch<T> epoch, T one, Op op) { epoch.accumulate(0, 0, one, op); };

struct point {
  double x, y, z;
};

static_assert(can_put<access_epoch<int>, int> && can_put<fence_epoch<int>, std::vector<int>> &&
              can_put<lock_epoch<point>, std::span<const point>>);
static_assert(!can_put<window<int>, int> && !can_put<exposure_epoch<int>, int>);
static_assert(!can_get<window<int>, int&> && !can_get<exposure_epoch<int>, int&>);
static_assert(!can_put<access_epoch<int>, std::vector<double>&> &&
              !can_put<access_epoch<int>, int*>);
static_assert(can_get<access_epoch<int>, int&> && !can_get<access_epoch<int>, std::vector<int>> &&
              !can_get<access_epoch<int>, const int&> && !can_get<access_epoch<int>, long&>);
static_assert(can_accumulate<int, decltype(bit_or)> && !can_accumulate<double, decltype(bit_or)> &&
              !can_accumulate<point, decltype(replace)> && !can_accumulate<int, std::plus<>>);
static_assert(!std::is_copy_constructible_v<access_epoch<int>> &&
              !std::is_copy_constructible_v<window<int>>);

TEST_CASE("a group is a sorted set") {
  const auto ranks_of = [](const group& set) { return std::vector(set.begin(), set.end()); };
  CHECK(group{}.empty());
  CHECK(ranks_of({3, 1, 3, no_peer}) == std::vector{1, 3});
  CHECK(ranks_of({9, 8, 7, 6, 5, 4, 3, 2, 9}) == std::vector{2, 3, 4, 5, 6, 7, 8, 9});
  CHECK(ranks_of(std::vector{5, 5, 5, 5, 5, 5, 5, 0}) == std::vector{0, 5});
}

TASK_TEST("empty groups, and a group with oneself") {
  auto win = co_await make_window(world, 4);
  auto access = co_await win.start({});
  check_error(co_await as_result(win.start({})), errc::bad_epoch, -1, "access epoch is open");
  check_error(co_await as_result(access.put(0, 0, 1)), errc::bad_epoch, 0, "no target");
  co_await access.complete();
  check_error(co_await as_result(access.complete()), errc::bad_epoch, -1, "closed");
  auto exposure = co_await win.post({});
  co_await exposure.wait();
  check_error(co_await as_result(exposure.wait()), errc::bad_epoch, -1, "closed");
  const access_epoch<word> never_started;
  check_error(co_await as_result(never_started.complete()), errc::invalid_argument, -1, "empty");

  auto fence = co_await win.fence();
  co_await fence.put(0, 1, 11);
  co_await fence.close();
  auto lock = co_await win.lock(0, lock_mode::exclusive);
  co_await lock.put(0, 2, 22);
  co_await lock.unlock();

  exposure = co_await win.post({0});
  access = co_await win.start({0});
  words got(4);
  co_await access.get(0, 0, got);
  co_await access.complete();
  co_await exposure.wait();
  CHECK(got == words{0, 11, 22, 0});
  co_await win.close();
  CHECK(win.local().empty());
}

/// Each round one rank has no neighbours, and the others form a ring.
task<> changing_groups(comm world, int rounds) {
  auto win = co_await make_window(world, 2);
  for (int round = 0; round < rounds; ++round) {
    const int idle = round % world.size();
    const auto neighbour = [&](int step) {
      int other = (world.rank() + step) % world.size();
      return other == idle ? (other + step) % world.size() : other;
    };
    const int right = neighbour(1);
    const int left = neighbour(world.size() - 1);
    const group others = world.rank() == idle ? group{} : group{left, right};
    auto exposure = co_await win.post(others);
    auto access = co_await win.start(others);
    if (!others.empty()) {
      co_await when_all(access.put(right, 0, round * 10 + world.rank()),
                        access.put(left, 1, round * 10 + world.rank()));
    }
    co_await when_all(access.complete(), exposure.wait());
    if (!others.empty()) {
      REQUIRE(win.local()[0] == round * 10 + left);
      REQUIRE(win.local()[1] == round * 10 + right);
    }
  }
  co_await win.close();
}

/// One fence ends an epoch and opens the next, while origin and target swap; locks come between.
task<> fences_and_locks(comm world) {
  auto win = co_await make_window(world, many);
  const int next = (world.rank() + 1) % world.size();
  const int opposite = (world.rank() + 2) % world.size();
  for (const std::size_t count : {std::size_t{0}, std::size_t{3}, many}) {
    words got(count);
    auto fence = co_await win.fence();
    for (word round = 1; round <= 5; ++round) {
      co_await fence.put(next, 0, stamped(count, round * 100 + world.rank()));
      co_await fence.next();
      // What a third rank has put.
      co_await fence.get(opposite, 0, got);
      REQUIRE(is_stamped(got, round * 100 + next));
      co_await fence.next();
    }
    co_await fence.close();
    auto lock = co_await win.lock(next, lock_mode::exclusive);
    co_await lock.put(next, 0, stamped(count, 7));
    co_await lock.unlock();
    co_await world.barrier();
    CHECK(is_stamped(win.local().first(count), 7));
  }
  co_await win.close();
}

JOB_TEST("groups that change each round, and fences between locks", .ranks = {3, 4}) {
  co_await changing_groups(world, world.size() == 3 ? 1000 : 100);
  co_await fences_and_locks(world);
}

task<> nothing_lands_before_the_post(comm world, std::size_t count, std::size_t puts) {
  auto win = co_await make_window(world, count * puts);
  for (word round = 1; round <= 2; ++round) {
    if (world.rank() == 0) {
      auto access = co_await win.start({1});
      const words data = stamped(count * puts, round);
      std::vector<put_op<word>> all;
      all.reserve(puts);
      for (std::size_t i = 0; i < puts; ++i) {
        all.push_back(access.put(1, i * count, std::span(data).subspan(i * count, count)));
      }
      co_await when_all(when_all(all), access.complete(), world.send(1, signal_tag, nothing));
    } else {
      std::ranges::fill(win.local(), -1);
      co_await world.recv(0, signal_tag, nothing);
      co_await sleep_for(2ms);
      CHECK(all_are(win.local(), -1));
      auto exposure = co_await win.post({0});
      co_await exposure.wait();
      CHECK(is_stamped(win.local(), round));
    }
  }
  co_await win.close();
}

task<> gets_see_their_own_round(comm world) {
  auto win = co_await make_window(world, 1);
  auto fence = co_await win.fence();
  co_await fence.close();
  const int peer = 1 - world.rank();
  std::minstd_rand random(17);
  for (word round = 1; round <= 100; ++round) {
    if (world.rank() == 1 && random() % 4 == 0) {
      co_await sleep_for(std::chrono::microseconds(random() % 600));
    }
    win.local()[0] = round;
    auto exposure = co_await win.post({peer});
    auto access = co_await win.start({peer});
    word got = 0;
    co_await access.get(peer, 0, got);
    co_await access.complete();
    co_await exposure.wait();
    REQUIRE(got == round);
  }
  co_await win.close();
}

task<> wait_outlasts_a_large_get(comm world) {
  constexpr std::size_t count = 20 * many;
  auto win = co_await make_window(world, world.rank() == 1 ? count : 0);
  CHECK(win.size(0) == 0);
  CHECK(win.size(1) == count);
  if (world.rank() == 0) {
    auto access = co_await win.start({1});
    words got(count);
    co_await when_all(access.get(1, 0, got), access.complete());
    CHECK(is_stamped(got, 3));
  } else {
    std::ranges::copy(stamped(count, 3), win.local().begin());
    auto exposure = co_await win.post({0});
    co_await exposure.wait();
    std::ranges::fill(win.local(), -1);
  }
  co_await win.close();
}

task<> layouts(comm world, std::size_t rows, std::size_t width) {
  const std::size_t columns = 3 * width;
  auto win = co_await make_window(world, rows * columns);
  const int peer = 1 - world.rank();
  const words matrix = stamped(rows * columns, 5);
  std::vector<std::size_t> backwards;
  for (std::size_t row = rows; row-- != 0;) {
    backwards.push_back(row * columns);
  }
  // Their middle column goes to our last, and a plain run to our first, bottom up.
  auto fence = co_await win.fence();
  co_await fence.put(peer, layout::strided(2 * width, rows, columns, width), matrix,
                     layout::strided(width, rows, columns, width));
  co_await fence.put(peer, layout::listed(backwards, width), stamped(rows * width, 6));
  co_await fence.next();
  words expected(rows * columns);
  const words run = stamped(rows * width, 6);
  for (std::size_t i = 0; i < rows * width; ++i) {
    const std::size_t row = i / width;
    expected[row * columns + 2 * width + i % width] = matrix[row * columns + width + i % width];
    expected[backwards[row] + i % width] = run[i];
  }
  CHECK(std::ranges::equal(win.local(), expected));

  words got(rows * width);
  co_await fence.get(peer, layout::listed(backwards, width), got);
  CHECK(got == run);
  words spread(2 * rows * width);
  co_await fence.get(peer, layout::listed(backwards, width), spread,
                     layout::strided(1, rows * width, 2));
  CHECK(spread.back() == run.back());
  CHECK(spread[1] == run[0]);
  CHECK(spread[0] == 0);
  co_await fence.close();
  co_await win.close();
}

task<> notifications(comm world) {
  auto win = co_await make_window(world, many + 2);
  if (world.rank() == 0) {
    auto access = co_await win.start({1});
    co_await access.put(1, 0, stamped(many, 1));
    co_await access.put_notify(1, many, 5, tag{5});
    co_await access.put_notify(1, layout::contiguous(many + 1, 1), words(1, 6), tag{6});
    co_await access.put_notify(1, 0, std::span<word>(), tag{6});
    co_await access.put_notify(no_peer, 0, 1, tag{7});
    co_await world.recv(1, signal_tag, nothing);
    co_await access.complete();
  } else {
    check_error(co_await as_result(with_timeout(win.wait_notify(0, any_tag), 2ms)), errc::timed_out,
                0, "wait_notify");
    auto exposure = co_await win.post({0});
    CHECK(co_await win.wait_notify(0, tag{6}) == status{0, tag{6}, 8});
    CHECK(is_stamped(win.local().first(many), 1));
    CHECK(win.local()[many] == 5);
    CHECK(win.local()[many + 1] == 6);
    CHECK(co_await win.wait_notify(any_source, any_tag) == status{0, tag{5}, 8});
    CHECK(co_await win.wait_notify(any_source, tag{6}) == status{0, tag{6}, 0});
    co_await world.send(0, signal_tag, nothing);
    co_await exposure.wait();
  }
  co_await win.close();
}

/// Each side blocks outside the library as soon as its epoch has closed.
task<> closing_leaves_no_debt(comm world) {
  auto win = co_await make_window(world, 1);
  for (const int blocker : {0, 1}) {
    co_await world.barrier();
    if (world.rank() == 0) {
      auto access = co_await win.start({1});
      co_await access.put(1, 0, 1 + blocker);
      co_await access.complete();
    } else {
      co_await sleep_for(3ms);
      auto exposure = co_await win.post({0});
      co_await exposure.wait();
      CHECK(win.local()[0] == 1 + blocker);
    }
    const std::string event = "done" + std::to_string(blocker);
    world.rank() == blocker ? block_until(event) : announce(event);
  }
  co_await win.close();
}

JOB_TEST("PSCW between two ranks") {
  co_await nothing_lands_before_the_post(world, 1, 1);
  co_await nothing_lands_before_the_post(world, 1, 5000);
  co_await nothing_lands_before_the_post(world, 1500, 8);
  co_await nothing_lands_before_the_post(world, many, 2);
  co_await gets_see_their_own_round(world);
  co_await wait_outlasts_a_large_get(world);
  co_await layouts(world, 5000, 1);
  co_await layouts(world, 70, 9000);
  co_await notifications(world);
  co_await closing_leaves_no_debt(world);
}

task<> bad_operations(const window<word>& win, int peer) {
  constexpr std::size_t huge = std::numeric_limits<std::size_t>::max();
  constexpr errc outside = errc::out_of_range;
  auto exposure = co_await win.post({peer});
  auto access = co_await win.start({peer});
  words four(4, 9);
  co_await access.put(peer, 0, 0);
  co_await access.put(peer, 8, std::span<word>());
  co_await access.put(no_peer, 99, four);
  CHECK(co_await access.fetch_add(no_peer, 99, 5) == 0);
  for (const std::size_t offset : {std::size_t{5}, std::size_t{9}, huge - 3, huge, huge / 8 + 1}) {
    check_error(co_await as_result(access.put(peer, offset, four)), outside, peer, "the 8 that");
    check_error(co_await as_result(access.get(peer, offset, four)), outside, peer, "get");
    check_error(co_await as_result(access.accumulate(peer, offset, four, sum)), outside, peer);
  }
  check_error(co_await as_result(access.fetch_add(peer, 8, 1)), outside, peer, "fetch_add");
  for (const layout& bad : {layout::strided(0, 4, 3), layout::strided(1, 4, huge / 3 + 1),
                            layout::listed({0, huge, 1, 2}), layout::strided(2, 2, 1, huge)}) {
    check_error(co_await as_result(access.put(peer, bad, four)), outside, peer, "layout");
  }
  check_error(co_await as_result(
                  access.get(peer, layout::contiguous(0, 2), four, layout::strided(0, 2, 4))),
              outside, peer, "local layout");
  check_error(co_await as_result(access.put(peer, layout::strided(0, 3, 2), four)),
              errc::invalid_argument, peer, "equally many");
  check_error(co_await as_result(access.put(1 - peer, 0, 9)), errc::bad_epoch, 1 - peer, "target");
  for (const int bad : {-1, 2}) {
    check_error(co_await as_result(access.put(bad, 0, 9)), errc::invalid_argument, bad, "rank");
  }
  auto once = access.put(peer, 0, 0);
  co_await once;
  check_error(co_await as_result(once), errc::invalid_argument, peer, "awaited before");
  auto late = access.put(peer, 0, 9);
  co_await access.complete();
  access = {};
  check_error(co_await as_result(late), errc::bad_epoch, peer, "closed");
  co_await exposure.wait();
  CHECK(all_are(win.local(), 0));
  CHECK(all_are(four, 9));
}

task<> conflicting_epochs(const window<word>& win, int peer) {
  constexpr errc conflict = errc::bad_epoch;
  check_error(co_await as_result(win.post({peer, 2})), errc::invalid_argument, 2, "post");
  check_error(co_await as_result(win.start({-1, peer})), errc::invalid_argument, -1, "start");
  check_error(co_await as_result(win.lock(2, lock_mode::shared)), errc::invalid_argument, 2);

  auto fence = co_await win.fence();
  check_error(co_await as_result(win.post({peer})), conflict, -1, "fence epoch is open");
  check_error(co_await as_result(win.start({peer})), conflict, -1, "fence epoch is open");
  check_error(co_await as_result(win.lock_all()), conflict, -1, "fence epoch is open");
  check_error(co_await as_result(win.fence()), conflict, -1, "fence epoch is open");
  check_error(co_await as_result(win.close()), conflict, -1, "close");
  co_await fence.close();
  check_error(co_await as_result(fence.next()), conflict, -1, "closed");
  check_error(co_await as_result(fence.put(peer, 0, 1)), conflict, peer, "closed");

  auto lock = co_await win.lock(peer, lock_mode::shared);
  check_error(co_await as_result(win.start({peer})), conflict, -1, "lock epoch is open");
  check_error(co_await as_result(win.fence()), conflict, -1, "lock epoch is open");
  check_error(co_await as_result(lock.put(1 - peer, 0, 1)), conflict, 1 - peer, "target");
  check_error(co_await as_result(lock.flush(1 - peer)), conflict, 1 - peer, "target");
  co_await lock.unlock();
  check_error(co_await as_result(lock.unlock()), conflict, peer, "closed");
  check_error(co_await as_result(lock.flush()), conflict, peer, "closed");

  auto exposure = co_await win.post({});
  auto access = co_await win.start({});
  check_error(co_await as_result(win.post({peer})), conflict, -1, "exposure epoch is open");
  check_error(co_await as_result(win.lock(peer, lock_mode::shared)), conflict, peer, "access");
  co_await when_all(access.complete(), exposure.wait());
}

JOB_TEST("a mistake with a window is an error, and the window stays usable") {
  const int peer = 1 - world.rank();
  auto win = co_await make_window(world, 8);
  co_await bad_operations(win, peer);
  co_await conflicting_epochs(win, peer);
  co_await check_window(win, peer);
  co_await win.close();
  check_error(co_await as_result(win.post({peer})), errc::bad_epoch, -1, "window is closed");
  check_error(co_await as_result(win.close()), errc::bad_epoch, -1, "window is closed");
  check_error(co_await as_result(win.wait_notify(peer, any_tag)), errc::bad_epoch, -1, "closed");
  const window<word> empty;
  check_error(co_await as_result(empty.post({})), errc::invalid_argument, -1, "empty");
  check_error(co_await as_result(empty.fence()), errc::invalid_argument, -1, "empty");
  check_error(co_await as_result(empty.close()), errc::invalid_argument, -1, "empty");

  for (const std::size_t too_many : {std::size_t{1} << 50, ~std::size_t{0} / 4}) {
    check_error(co_await as_result(window<word>::allocate(world, world.rank() == 1 ? too_many : 1)),
                errc::limit_exceeded, 1);
  }
  std::error_code mismatch;
  if (world.rank() == 0) {
    co_await record(window<word>::allocate(world, 1), mismatch);
  } else {
    co_await record(window<double>::allocate(world, 1), mismatch);
  }
  CHECK(mismatch == errc::invalid_argument);
}

}  // namespace
}  // namespace cofab::test
