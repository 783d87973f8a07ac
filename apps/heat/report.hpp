#pragma once

#include "settings.hpp"

#include <chrono>
#include <span>

namespace heat {

/// Times a run, and tells the user about it. Only rank 0 prints.
class report {
 public:
  /// Starts the clock.
  report(const settings& chosen, int rank, int ranks);

  /// Shows progress at each tenth of the run. The last step stops the clock.
  void step_done() {
    if (++done_ == milestone_) {
      show_progress();
    }
  }

  /// On rank 0, describes the final `field`, draws it, and throws if it fails the check.
  void conclude(std::span<const double> field) const;

 private:
  using clock = std::chrono::steady_clock;

  void show_progress();

  const settings& chosen_;
  bool speaks_;
  int stride_;
  int milestone_;
  int done_ = 0;
  clock::time_point start_;
  std::chrono::duration<double> elapsed_{};
};

}  // namespace heat
