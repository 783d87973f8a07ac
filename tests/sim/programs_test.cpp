// Random programs, simulated and held against a reference model.

#include "core/runtime_parts.hpp"
#include "fabric/environment.hpp"
#include "sim/players.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <deque>

namespace cofab::test::generated {
namespace {

/// The ranks of the world that are in `group`.
std::vector<int> members_of(const comm& group) {
  std::vector<int> ranks;
  for (const detail::member& each : group.state()->members) {
    ranks.push_back(static_cast<int>(each.peer));
  }
  return ranks;
}

duration time_on(const comm& world) {
  return detail::runtime_parts::of(world, "")->messaging.now();
}

/// One run of one program.
class trial {
 public:
  explicit trial(std::uint64_t seed)
      : program_(program::draw(seed)), reports_(static_cast<std::size_t>(program_.plan.ranks)) {
    for (std::size_t index = 0; index < program_.lanes.size(); ++index) {
      models_.emplace_back(found_).has_losses = program_.has_losses;
    }
  }

  simulation_result run() {
    return simulate([this](const comm& world) { return live(world); }, program_.plan);
  }

  /// Empty if all promises were kept.
  std::string verdict() {
    const simulation_result ended = run();
    if (!ended) {
      return fmt::format("{}{}", ended.text(), fmt::join(found_.all, "\n"));
    }
    for (const lane_model& model : models_) {
      model.messages.audit(!program_.has_losses);
      found_.expect(std::ranges::all_of(model.untouched, is_blank),
                    "a receive that was cancelled wrote to its buffer");
    }
    if (program_.has_losses) {
      audit_losses(ended);
    }
    return found_.all.empty() ? "" : fmt::format("{}{}", ended.text(), fmt::join(found_.all, "\n"));
  }

 private:
  /// What a rank made of the losses.
  struct report {
    std::optional<int> blamed;
    std::vector<std::vector<int>> survivors;
  };

  task<> live(comm world) {
    if (!program_.has_losses) {
      co_await play_lanes(world);
      co_return;
    }
    report& ours = reports_[static_cast<std::size_t>(world.rank())];
    const auto ending = co_await as_result(when_any(play_lanes(world), watch(world, ours)));
    if (ending.error() == errc::peer_failed) {
      ours.blamed = ending.peer();
    } else if (!ending && ending.error() != errc::cancelled &&
               ending.error() != errc::epoch_aborted &&
               (ending.error() != errc::peer_closed || program_.plan.partitions.empty())) {
      std::rethrow_exception(ending.exception());
    }
    for (bool agreed = false; !agreed;) {
      world = co_await world.shrink();
      ours.survivors.push_back(members_of(world));
      int count = 1;
      agreed = static_cast<bool>(co_await as_result(world.allreduce(count, sum)));
      found_.expect(!agreed || count == world.size(), "the survivors miscounted themselves");
    }
  }

  task<> watch(comm world, report& ours) const {
    if (!program_.watches) {
      co_await sleep_for(duration::max());
    }
    ours.blamed = co_await world.next_failure();
  }

  task<> play_lanes(comm world) {
    if (program_.lanes.size() == 1) {
      co_await play_lane(world, 0);
    } else {
      const comm second = co_await world.dup();
      co_await when_all(play_lane(world, 0), play_lane(second, 1));
    }
  }

  task<> play_lane(comm ranks, std::size_t index) {
    const lane& plan = program_.lanes[index];
    lane_model& model = models_[index];
    exchange_player exchanges(ranks, model);
    epoch_player epochs(ranks, model, plan);
    co_await epochs.open();
    for (std::size_t number = 0; number < plan.rounds.size(); ++number) {
      const round& next = plan.rounds[number];
      co_await dawdle(next.delays[static_cast<std::size_t>(ranks.rank())]);
      if (const auto* const exchange = std::get_if<exchange_round>(&next.work)) {
        co_await exchanges.play(*exchange);
      } else if (const auto* const epoch = std::get_if<epoch_round>(&next.work)) {
        co_await epochs.play(*epoch);
      } else {
        co_await play_collective(ranks, model, number, std::get<collective_round>(next.work));
      }
      if (const auto& pause = program_.pause; pause && pause->after_round == number) {
        found_.expect(time_on(ranks) < nap::length, "a rank waited for one that owed it nothing");
        if (pause->rank == ranks.rank()) {
          co_await busy_for(nap::length);
        }
      }
    }
    co_await epochs.close();
  }

  void audit_losses(const simulation_result& ended) {
    if (!program_.plan.partitions.empty()) {
      return;  // Each side rightly blames the other, and shrinks alone.
    }
    const auto crashed = [&](int rank) {
      return ended.ranks.at(static_cast<std::size_t>(rank)).end == simulated_rank::ending::crashed;
    };
    for (int rank = 0; rank < program_.plan.ranks; ++rank) {
      const report& ours = reports_[static_cast<std::size_t>(rank)];
      if (crashed(rank)) {
        continue;
      }
      found_.expect(!ours.blamed || crashed(*ours.blamed), "a living rank was blamed");
      for (int other = 0; other < program_.plan.ranks; ++other) {
        const report& theirs = reports_[static_cast<std::size_t>(other)];
        found_.expect(crashed(other) || std::ranges::count(ours.survivors.front(), other) == 1,
                      "a survivor was left out");
        for (std::size_t i = 0; i < std::min(ours.survivors.size(), theirs.survivors.size()); ++i) {
          found_.expect(ours.survivors[i] == theirs.survivors[i], "the survivors disagree");
        }
      }
    }
  }

  program program_;
  findings found_;
  std::deque<lane_model> models_;
  by_rank<report> reports_;
};

/// COFAB_TEST_FIRST_SEED and COFAB_TEST_SEEDS choose others.
void check_seeds(int count) {
  constexpr int most = std::numeric_limits<int>::max() / 2;
  const int first = fabric::environment::integer("COFAB_TEST_FIRST_SEED", 0, most).value_or(0);
  const int end = first + fabric::environment::integer("COFAB_TEST_SEEDS", 1, most).value_or(count);
  for (int seed = first; seed < end; ++seed) {
    CAPTURE(seed);
    CHECK(trial(static_cast<std::uint64_t>(seed)).verdict() == "");
  }
}

TEST_CASE("random programs keep the promises") { check_seeds(5000); }

TEST_CASE("a million random programs keep the promises" * doctest::test_suite("slow")) {
  check_seeds(1'000'000);
}

TEST_CASE("a seed replays its run, and another seed gives another") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const std::uint64_t first = trial(seed).run().fingerprint;
    CHECK(first != trial(seed + 1).run().fingerprint);
    CHECK(first == trial(seed).run().fingerprint);
  }
}

}  // namespace
}  // namespace cofab::test::generated
