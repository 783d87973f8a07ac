#pragma once

#include <map>
#include <optional>
#include <vector>

#include "posix.hpp"

namespace cofab::command {

/// Finds the rank that caused a job to fail. The first to be reaped may be only a witness: it can
/// notice that a peer has gone, and exit, while that peer is still on its way out.
class blame {
 public:
  struct failure {
    int rank;
    int wait_status;
  };

  /// Records the end of a rank that did not fail, or that the launcher itself killed.
  void acquit(int rank) { ends_[rank] = 0; }

  /// Records a failure. The first makes suspects of the ranks ahead of it in `departures`.
  void accuse(failure failed, const std::vector<int>& departures) {
    ends_[failed.rank] = failed.wait_status;
    if (any_failure()) {
      return;
    }
    // A rank that is not listed never joined, so no peer's departure can have brought it down.
    if (const auto place = std::ranges::find(departures, failed.rank); place != departures.end()) {
      suspects_.assign(departures.begin(), place);
    }
    suspects_.push_back(failed.rank);
    deadline_ = clock::now() + wait_for_suspects;
  }

  [[nodiscard]] bool any_failure() const noexcept { return !suspects_.empty(); }

  /// When `culprit` stops waiting for suspects that are still running.
  [[nodiscard]] clock::time_point deadline() const noexcept { return deadline_; }

  /// The earliest suspect that failed. Empty while a still earlier one may yet do so.
  [[nodiscard]] std::optional<failure> culprit(clock::time_point now) const {
    for (const int rank : suspects_) {
      const auto end = ends_.find(rank);
      if (end == ends_.end() && now < deadline_) {
        break;
      }
      if (end != ends_.end() && end->second != 0) {
        return failure{rank, end->second};
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] std::vector<failure> failures() const {
    std::vector<failure> all;
    for (const auto& [rank, wait_status] : ends_) {
      if (wait_status != 0) {
        all.push_back({rank, wait_status});
      }
    }
    return all;
  }

 private:
  static constexpr std::chrono::seconds wait_for_suspects{1};

  std::map<int, int> ends_;  // The wait status by rank.
  std::vector<int> suspects_;
  clock::time_point deadline_ = never;
};

}  // namespace cofab::command
