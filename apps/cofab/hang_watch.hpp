#pragma once

#include <map>
#include <optional>

#include "core/inspect/inquiry.hpp"
#include "posix.hpp"

namespace cofab::command {

/// Decides when a job has hung: each rank that still runs has said twice that only another rank can
/// wake it, and that nothing has for `timeout`. It never blocks.
class hang_watch {
 public:
  hang_watch(const std::string& job_name, int ranks, std::chrono::nanoseconds timeout);

  /// Call `check` when this is readable, or at the deadline. It may be -1.
  [[nodiscard]] int descriptor() const noexcept { return asking_ ? asking_->descriptor() : -1; }
  [[nodiscard]] clock::time_point deadline() const noexcept { return asking_ ? never : next_look_; }

  /// The report, if the job has hung. `running` has the ranks that have not ended, by process.
  std::optional<job_report> check(const std::map<pid_t, int>& running);

 private:
  void ask(const std::map<pid_t, int>& running);
  std::optional<job_report> judge(std::vector<rank_state> answers,
                                  const std::map<pid_t, int>& running);

  std::uint64_t job_;
  int ranks_;
  std::chrono::nanoseconds timeout_;
  clock::time_point next_look_;
  /// It stays open for as long as a rank computes.
  std::optional<detail::inquiry> asking_;
  bool suspected_ = false;
};

}  // namespace cofab::command
