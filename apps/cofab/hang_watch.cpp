#include "hang_watch.hpp"

#include <set>
#include <utility>

namespace cofab::command {

hang_watch::hang_watch(const std::string& job_name, int ranks, std::chrono::nanoseconds timeout)
    : job_(detail::job_number(job_name)),
      ranks_(ranks),
      timeout_(std::max<std::chrono::nanoseconds>(timeout, detail::settling_time)),
      next_look_(clock::now() + timeout_) {}

std::optional<job_report> hang_watch::check(const std::map<pid_t, int>& running) {
  if (!asking_ && clock::now() >= next_look_) {
    ask(running);
  }
  if (!asking_ || !asking_->advance()) {
    return std::nullopt;
  }
  std::vector<rank_state> answers = asking_->states();
  asking_.reset();
  return judge(std::move(answers), running);
}

void hang_watch::ask(const std::map<pid_t, int>& running) {
  std::set<int> wanted;
  for (const auto& [pid, rank] : running) {
    wanted.insert(rank);
  }
  detail::job_endpoints found = detail::find_job(job_);
  // A forked child may have kept the socket of a rank that has ended, and would never answer.
  std::erase_if(found, [&](const detail::endpoint& each) {
    return !wanted.contains(each.rank) || each.size != ranks_;
  });
  asking_.emplace(found);
}

std::optional<job_report> hang_watch::judge(std::vector<rank_state> answers,
                                            const std::map<pid_t, int>& running) {
  std::vector<rank_state> all(static_cast<std::size_t>(ranks_));
  for (int rank = 0; rank_state & each : all) {
    each.rank = rank++;
    each.doing = activity::ended;
  }
  for (const auto& [pid, rank] : running) {
    all[static_cast<std::size_t>(rank)].doing = activity::absent;
  }
  for (rank_state& each : answers) {
    if (rank_state& place = all[static_cast<std::size_t>(each.rank)];
        place.doing != activity::ended) {
      place = std::move(each);
    }
  }

  bool all_wait = !running.empty();
  std::chrono::nanoseconds quiet = timeout_;
  for (const rank_state& each : all) {
    if (each.doing != activity::ended) {
      all_wait = all_wait && each.doing == activity::waiting;
      quiet = std::min(quiet, each.quiet);
    }
  }
  // After the job was suspended, a rank may answer once before it sees what has come for it.
  const bool stuck = all_wait && quiet == timeout_;
  if (std::exchange(suspected_, stuck) && stuck) {
    return make_report(std::move(all), ranks_);
  }
  const std::chrono::nanoseconds pause = all_wait ? detail::settling_time : timeout_ / 2;
  next_look_ = clock::now() + std::max(timeout_ - quiet, pause);
  return std::nullopt;
}

}  // namespace cofab::command
