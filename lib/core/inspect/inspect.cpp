// Reports and counters for programs.

#include "core/ask.hpp"
#include "core/inspect/inquiry.hpp"
#include "core/inspect/snapshot.hpp"

#include <cofab/inspect.hpp>

#include <fmt/core.h>

#include <utility>

namespace cofab {
namespace detail {
namespace {

/// Returns `question(parts)`, called inside the engine.
template <class Question>
auto ask_inside(const comm& group, const char* caller, Question question) {
  const std::shared_ptr<runtime_parts> parts = runtime_parts::of(group, caller);
  return ask(
      *group.state(),
      [&](worker& here) {
        return parts->messaging.while_inside(here, [&] { return question(*parts); });
      },
      [&](std::string_view why) {
        return error(errc::invalid_argument, fmt::format("{}: {}", caller, why));
      });
}

rank_state own_state(runtime_parts& parts) {
  rank_state state = snapshot_inside(parts);
  state.doing = activity::running;
  state.process = parts.messaging.installed() != nullptr ? getpid() : 0;
  return state;
}

}  // namespace
}  // namespace detail

counters counters_of(const comm& group) {
  return detail::ask_inside(group, "counters_of", detail::counters_inside);
}

rank_state inspect_rank(const comm& group) {
  return detail::ask_inside(group, "inspect_rank", detail::own_state);
}

task<job_report> inspect_job(comm group, std::chrono::nanoseconds patience) {
  const auto [job, size] =
      detail::ask_inside(group, "inspect_job", [](detail::runtime_parts& parts) {
        const detail::watcher* const real = parts.messaging.installed();
        return std::pair(real != nullptr ? std::optional(real->job()) : std::nullopt,
                         parts.world.size());
      });
  rank_state ours = inspect_rank(group);
  detail::job_endpoints others = job ? detail::find_job(*job) : detail::job_endpoints();
  std::erase_if(others, [rank = ours.rank, ranks = size](const detail::endpoint& each) {
    return each.rank == rank || each.size != ranks;
  });
  detail::inquiry asking(others);
  while (!asking.advance(patience)) {
    co_await sleep_for(std::chrono::milliseconds(1));
  }
  std::vector<rank_state> all = asking.states();
  all.push_back(std::move(ours));
  co_return make_report(std::move(all), size, detail::settling_time);
}

job_report inspect_process(int process, std::chrono::nanoseconds patience) {
  const std::vector<detail::job_endpoints> jobs = detail::find_jobs_of(process);
  if (jobs.size() != 1) {
    throw error(
        errc::invalid_argument,
        jobs.empty()
            ? fmt::format("process {} is no rank or launcher of a job of this user", process)
            : fmt::format("process {} has started {} jobs", process, jobs.size()));
  }
  return detail::report_on(jobs.front(), patience);
}

}  // namespace cofab
