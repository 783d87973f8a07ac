#pragma once

#include <cofab/report.hpp>

#include <algorithm>

namespace cofab::detail {

/// The ranks of a report, as its analysis sees them.
struct job_view {
  [[nodiscard]] int size() const noexcept { return static_cast<int>(ranks.size()); }

  /// Null for a process of another job.
  [[nodiscard]] const rank_state* find(int rank) const noexcept {
    return rank >= 0 && rank < size() ? &ranks[static_cast<std::size_t>(rank)] : nullptr;
  }

  /// Whether conclusions may be drawn from it. A young one may have ended before the next rank
  /// was asked.
  [[nodiscard]] bool counts(const pending_operation& op) const noexcept {
    return op.age >= least_age;
  }

  const std::vector<rank_state>& ranks;
  std::chrono::nanoseconds least_age;
};

template <class Range, class Value>
bool has(const Range& range, const Value& value) {
  return std::ranges::find(range, value) != std::ranges::end(range);
}

/// One shortest cycle for each set of ranks that all wait for each other.
std::vector<finding> find_cycles(const job_view& job);

/// The other kinds. `waits_for` is complete by then.
std::vector<finding> find_mistakes(const job_view& job);

}  // namespace cofab::detail
