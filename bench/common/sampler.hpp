// Takes one rank through every pass of every workload in a plan.
#pragma once

#include <cstddef>
#include <cstdio>
#include <exception>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "board.hpp"
#include "plan.hpp"
#include "trial.hpp"

namespace bench {

/// Every rank runs `while (sampler.next()) { the pattern of sampler.current() }`.
class sampler {
 public:
  sampler(plan todo, board& shared) : plan_(std::move(todo)), board_(shared) {}

  /// Collective. After the last pass it prints the samples and returns false.
  [[nodiscard]] bool next() {
    while (!trial_ || !trial_->next()) {
      if (trial_) {
        report_ += trial_->report();
      }
      if (started_ == plan_.work.size()) {
        std::fputs(report_.c_str(), stdout);
        std::fflush(stdout);
        return false;
      }
      trial_.emplace(plan_.work[started_++], plan_.budget, board_);
    }
    return true;
  }

  trial& current() { return *trial_; }

 private:
  plan plan_;
  board& board_;
  std::size_t started_ = 0;
  std::optional<trial> trial_;
  std::string report_;
};

/// What a side throws for a workload whose pattern it has no function for.
inline std::invalid_argument unsupported(const workload& work) {
  return std::invalid_argument("this program takes no samples of " + std::string(work.name));
}

/// The body of a side's `main`: gives `side` the plan, and turns an exception into an exit status.
template <typename Side>
int run_side(int argc, char** argv, Side side) {
  try {
    return side(parse_plan(argc, argv));
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}

}  // namespace bench
