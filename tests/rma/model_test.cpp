// Random epoch programs against a sequential model, from tasks and from threads.

#include "rma/windows.hpp"

#include <random>
#include <thread>

namespace cofab::test {
namespace {

// Each part of the window has a lane for each origin, and a last one that all accumulate into.
constexpr std::size_t lane = 12'000;

enum class sync { pscw, fence, lock, lock_all };
enum class action { put, get, strided_put, accumulate, fetch_add, compare_swap, common_sum };

struct step {
  action what;
  int target;
  std::size_t offset;
  std::size_t count;
  word stamp;
  /// What the model says that it reads.
  words expected;
};

/// One epoch of every rank.
struct round {
  sync style;
  std::vector<std::vector<int>> targets;
  /// For each origin, what two concurrent tasks do.
  std::vector<std::array<std::vector<step>, 2>> steps;
};

/// All ranks draw the same program from one seed, and run it on their own copy of the model.
class model {
 public:
  model(int ranks, std::uint64_t seed)
      : ranks_(static_cast<std::size_t>(ranks)), random_(seed), parts_(ranks_, words(size())) {}

  [[nodiscard]] std::size_t size() const { return (ranks_ + 1) * lane; }
  [[nodiscard]] const words& part(int rank) const { return parts_[static_cast<std::size_t>(rank)]; }

  round draw() {
    round next{static_cast<sync>(below(4)), std::vector<std::vector<int>>(ranks_), {}};
    next.steps.resize(ranks_);
    for (std::size_t origin = 0; origin < ranks_; ++origin) {
      std::vector<int>& targets = next.targets[origin];
      const std::size_t locked = below(ranks_);
      for (std::size_t target = 0; target < ranks_; ++target) {
        if (next.style == sync::lock ? target == locked : below(3) != 0) {
          targets.push_back(static_cast<int>(target));
        }
      }
      for (std::size_t left = targets.empty() ? 0 : below(8); left != 0; --left) {
        // The tasks keep to different targets, so that their order does not matter.
        const int target = targets[below(targets.size())];
        next.steps[origin][static_cast<std::size_t>(target % 2)].push_back(
            draw_step(origin, target));
      }
    }
    return next;
  }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  step draw_step(std::size_t origin, int target) {
    step next{static_cast<action>(below(7)), target, 0, 1, static_cast<word>(below(1000)), {}};
    if (next.what != action::fetch_add && next.what != action::compare_swap) {
      constexpr std::array<std::size_t, 4> scales{3, 100, 3000, lane};
      next.count = below(scales[below(scales.size())]) / (next.what == action::strided_put ? 2 : 1);
    }
    const std::size_t reach = next.count * (next.what == action::strided_put ? 2 : 1);
    next.offset = (next.what == action::common_sum ? ranks_ : origin) * lane +
                  below(std::min<std::size_t>(lane - reach + 1, 200));

    word* const there = parts_[static_cast<std::size_t>(target)].data() + next.offset;
    const words data = stamped(next.count, next.stamp);
    next.expected.assign(there, there + next.count);
    for (std::size_t i = 0; i < next.count; ++i) {
      if (next.what == action::put) {
        there[i] = data[i];
      } else if (next.what == action::strided_put) {
        there[2 * i] = data[i];
      } else if (next.what == action::accumulate) {
        there[i] ^= data[i];
      } else if (next.what == action::compare_swap) {
        there[i] = there[i] == 0 ? data[i] : there[i];
      } else if (next.what != action::get) {
        there[i] += data[i];
      }
    }
    return next;
  }

  std::size_t ranks_;
  std::mt19937_64 random_;
  std::vector<words> parts_;
};

task<> perform(const remote_access<word>& epoch, const std::vector<step>& steps) {
  for (const step& each : steps) {
    words data = stamped(each.count, each.stamp);
    switch (each.what) {
      case action::put:
        co_await epoch.put(each.target, each.offset, data);
        break;
      case action::strided_put:
        co_await epoch.put(each.target, layout::strided(each.offset, each.count, 2), data);
        break;
      case action::accumulate:
        co_await epoch.accumulate(each.target, each.offset, data, bit_xor);
        break;
      case action::common_sum:
        co_await epoch.accumulate(each.target, each.offset, data, sum);
        break;
      case action::get:
        co_await epoch.get(each.target, each.offset, data);
        CHECK(data == each.expected);
        break;
      case action::fetch_add:
        CHECK(co_await epoch.fetch_add(each.target, each.offset, data[0]) == each.expected[0]);
        break;
      case action::compare_swap:
        CHECK(co_await epoch.compare_swap(each.target, each.offset, 0, data[0]) ==
              each.expected[0]);
        break;
    }
    // The buffer is ours again.
    std::ranges::fill(data, -1);
  }
}

task<> play(comm world, const window<word>& win, const round& plan) {
  const auto self = static_cast<std::size_t>(world.rank());
  const auto both_tasks = [&](const remote_access<word>& epoch) {
    return when_all(perform(epoch, plan.steps[self][0]), perform(epoch, plan.steps[self][1]));
  };
  if (plan.style == sync::pscw) {
    std::vector<int> origins;
    for (int origin = 0; origin < world.size(); ++origin) {
      if (group(plan.targets[static_cast<std::size_t>(origin)]).contains(world.rank())) {
        origins.push_back(origin);
      }
    }
    auto exposure = co_await win.post(origins);
    auto access = co_await win.start(plan.targets[self]);
    co_await both_tasks(access);
    co_await access.complete();
    co_await exposure.wait();
  } else if (plan.style == sync::fence) {
    auto fence = co_await win.fence();
    co_await both_tasks(fence);
    co_await fence.close();
  } else {
    co_await world.barrier();
    const lock_mode mode = self % 2 == 0 ? lock_mode::exclusive : lock_mode::shared;
    auto locking =
        plan.style == sync::lock ? win.lock(plan.targets[self][0], mode) : win.lock_all();
    auto lock = co_await locking;
    co_await both_tasks(lock);
    co_await lock.unlock();
    co_await world.barrier();
  }
}

task<> check_against_model(comm world, std::uint64_t seed, int rounds) {
  model truth(world.size(), seed);
  auto win = co_await make_window(world, truth.size());
  for (int number = 0; number < rounds; ++number) {
    const round plan = truth.draw();
    co_await play(world, win, plan);
    REQUIRE_MESSAGE(std::ranges::equal(win.local(), truth.part(world.rank())), "seed ", seed,
                    ", round ", number);
  }
  co_await win.close();
}

/// Two windows at once, each on a communicator of its own.
task<> check_two(comm world, int rounds) {
  const comm other = co_await world.dup();
  co_await when_all(check_against_model(world, 1, rounds), check_against_model(other, 2, rounds));
}

JOB_TEST("random epoch programs agree with a sequential model", .ranks = {3}) {
  co_await check_two(world, 60);
}

RANK_TEST("the same when paths mix" * doctest::skip(!windows_are_mapped()), .ranks = {4}) {
  with_mixed_paths(4, [](const comm& world) { return check_two(world, 60); });
}

JOB_TEST("long random epoch programs" * slow(), .ranks = {1, 2, 5}, .deadline = 1000s) {
  co_await check_two(world, 5000);
}

task<> exchange_every_size(comm world, word stamp) {
  constexpr std::size_t largest = mib / sizeof(word);
  const int peer = 1 - world.rank();
  auto win = co_await make_window(world, largest);
  for (std::size_t count = largest; count != 0; count /= 128) {
    words got(count);
    auto fence = co_await win.fence();
    co_await fence.put(peer, 0, stamped(count, stamp + peer));
    co_await fence.close();
    auto exposure = co_await win.post({peer});
    auto access = co_await win.start({peer});
    co_await access.accumulate(peer, 0, words(count, 1'000'003), sum);
    co_await when_all(access.complete(), exposure.wait());
    co_await world.barrier();
    auto lock = co_await win.lock(peer, lock_mode::shared);
    co_await lock.get(peer, 0, got);
    co_await lock.unlock();
    CHECK(is_stamped(got, stamp + peer + 1));
  }
  co_await win.close();
}

RANK_TEST("threads that each drive a window do not disturb each other") {
  runtime member;
  const std::array lanes{member.block_on(member.world().dup()),
                         member.block_on(member.world().dup())};
  const auto drive = [&](std::size_t index) {
    member.block_on(check_against_model(lanes[index], 10 + index, 40));
    member.block_on(exchange_every_size(lanes[index], 10 * static_cast<word>(index)));
  };
  std::thread second(drive, 1);
  drive(0);
  second.join();
  member.block_on(member.world().barrier());
}

}  // namespace
}  // namespace cofab::test
