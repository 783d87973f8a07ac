#include "core/settings.hpp"
#include "sim/process.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace cofab::detail {
namespace sim {
namespace {

constexpr int most_ranks = 4096;

void require(bool holds, std::string_view mistake) {
  if (!holds) {
    throw error(errc::invalid_argument, fmt::format("simulate: {}", mistake));
  }
}

void validate(const simulation& plan) {
  require(current_worker() == nullptr, "it was called inside a task");
  require(plan.ranks >= 1 && plan.ranks <= most_ranks,
          fmt::format("ranks is {}, but must be from 1 to {}", plan.ranks, most_ranks));
  require(plan.ranks_per_host >= 0, "ranks_per_host is negative");
  require(plan.time_limit > duration::zero(), "time_limit must be positive");
  const auto check = [&](std::string_view fault, std::span<const int> ranks, duration shortest) {
    require(shortest >= duration::zero(), fmt::format("a {} has a negative time", fault));
    for (const int rank : ranks) {
      require(rank >= 0 && rank < plan.ranks,
              fmt::format("a {} names rank {}, but the job has {} ranks", fault, rank, plan.ranks));
    }
  };
  for (const simulation::crash& each : plan.crashes) {
    check("crash", std::array{each.rank.value_or(0)}, std::min(each.at, each.within));
  }
  for (const simulation::partition& each : plan.partitions) {
    check("partition", each.ranks, std::min({each.at, each.within, each.lasting}));
  }
}

/// Nothing that matters comes from the environment, or a seed would not replay.
options options_for(const simulation& plan) {
  return validated({.workers = plan.workers,
                    .provider = {},
                    .interface = {},
                    .shared_memory = true,
                    .peer_timeout = plan.peer_timeout,
                    .rnr = {.deadline = plan.rnr_deadline}});
}

class job_run {
 public:
  job_run(const simulated_application& app, const simulation& plan, const options& valid)
      : site_(std::make_unique<cluster>(plan)), time_limit_(plan.time_limit) {
    for (peer_id rank = 0; rank < site_->size(); ++rank) {
      auto place = std::make_unique<node>(*site_, rank, network_settings_of(valid));
      ranks_.push_back(
          std::make_unique<process>(runtime_parts::make(std::move(place), valid), app));
    }
    for (const simulation::crash& each : plan.crashes) {
      const duration time = site_->draw_moment(each.at, each.within);
      const std::size_t chosen = site_->dice.below(ranks_.size());
      crashes_.emplace(time, each.rank ? static_cast<std::size_t>(*each.rank) : chosen);
    }
  }

  job_run(const job_run&) = delete;
  job_run& operator=(const job_run&) = delete;

  ~job_run() {
    for (const auto& rank : ranks_) {
      rank->crash();
    }
    bool unwound = true;
    for (const auto& rank : ranks_) {
      unwound &= rank->unwind();
    }
    // A task that ignores its cancellation cannot be destroyed, nor can what it refers to.
    if (!unwound) {
      std::ignore = site_.release();
      std::ranges::for_each(ranks_, [](auto& rank) { std::ignore = rank.release(); });
    }
  }

  simulation_result to_the_end(std::uint64_t seed) {
    simulation_result found{.seed = seed, .end = proceed()};
    for (const auto& rank : ranks_) {
      found.ranks.push_back(rank->outcome());
    }
    if (found.end != simulation_result::ending::finished) {
      std::vector<rank_state> states;
      states.reserve(ranks_.size());
      for (const auto& rank : ranks_) {
        states.push_back(rank->state());
      }
      found.report = make_report(std::move(states), static_cast<int>(ranks_.size()));
    }
    found.elapsed = site_->now();
    found.fingerprint = site_->fingerprint();
    return found;
  }

 private:
  simulation_result::ending proceed() {
    using enum simulation_result::ending;
    std::size_t alive = ranks_.size();
    const std::uint64_t livelock_steps = 10'000'000 + 100'000 * alive;
    for (std::uint64_t steps_without_news = 0; alive != 0;) {
      const duration next_crash = crashes_.empty() ? never : crashes_.begin()->first;
      const duration next = std::min(site_->next_time(), next_crash);
      if (next >= never) {
        return deadlock;
      }
      if (next > time_limit_) {
        site_->advance_to(time_limit_);
        return time_limit;
      }
      site_->advance_to(next);
      const bool crashing = next == next_crash;
      process& rank =
          *ranks_[crashing ? crashes_.extract(crashes_.begin()).mapped() : site_->take_next()];
      if (!rank.alive()) {
        continue;
      }
      if (crashing) {
        rank.crash();
      } else if (rank.advance()) {
        steps_without_news = 0;
      } else if (++steps_without_news == livelock_steps && time_limit_ == duration::max()) {
        return livelock;
      }
      alive -= rank.alive() ? 0 : 1;
    }
    return finished;
  }

  std::unique_ptr<cluster> site_;
  duration time_limit_;
  std::vector<std::unique_ptr<process>> ranks_;
  std::multimap<duration, std::size_t> crashes_;
};

}  // namespace
}  // namespace sim

simulation_result simulate(const simulated_application& app, const simulation& plan) {
  sim::validate(plan);
  return sim::job_run(app, plan, sim::options_for(plan)).to_the_end(plan.seed);
}

task<int> as_status(task<> app) {
  co_await app;
  co_return 0;
}

}  // namespace cofab::detail
