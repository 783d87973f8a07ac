#pragma once

#include "core/inspect/endpoint.hpp"
#include "fabric/reactor.hpp"

#include <cofab/report.hpp>

#include <list>

namespace cofab::detail {

/// A rank that has made progress this lately is running, and a younger wait proves nothing.
inline constexpr std::chrono::milliseconds settling_time{100};

/// Asks ranks for their state, all at once, and never blocks. A rank takes a connection as the
/// question, writes its answer and closes, so it reads nothing from outside.
class inquiry {
 public:
  using clock = std::chrono::steady_clock;

  explicit inquiry(const job_endpoints& ranks);

  /// Readable when `advance` has work.
  [[nodiscard]] int descriptor() const noexcept { return events_.descriptor(); }

  /// Returns true once no more answers can come.
  bool advance();

  /// The same, but also once none has come for `patience`, or the silent ranks are all stopped.
  bool advance(std::chrono::nanoseconds patience);

  /// The answers, and what the system says of the ranks that have given none.
  [[nodiscard]] std::vector<rank_state> states() const;

 private:
  struct question {
    int rank;
    int process;
    fabric::unique_fd socket;
    std::string answer{};
    fabric::reactor::subscription watch{};
  };

  void read(std::list<question>::iterator asked);

  fabric::reactor events_;
  std::list<question> open_;
  std::vector<rank_state> answers_;
  clock::time_point last_news_;
};

/// Blocks until the report is ready. `ranks` is not empty.
job_report report_on(const job_endpoints& ranks, std::chrono::nanoseconds patience);

}  // namespace cofab::detail
