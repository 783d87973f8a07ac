#pragma once

#include "support/checks.hpp"

#include <list>
#include <string>
#include <vector>

namespace cofab::test {

using words = std::vector<std::string>;

words operator+(words left, const words& right);

/// Three hosts in namespaces of their own; see the script `site`. Nothing run there reaches the
/// machine's network, or outlives this.
class site {
 public:
  site();

  /// Runs the script.
  [[nodiscard]] command control(const words& arguments) const;

  [[nodiscard]] command on(int host, const words& arguments, const words& environment = {}) const;

 private:
  process holder_;
};

inline constexpr const char* shared_secret = "correct horse battery staple";

/// What torchrun or a Kubernetes job would set, with rank 0 on the first host.
words variables_of(int rank, int size);

/// Six ranks, two on each host, that start from those variables.
class six_ranks {
 public:
  six_ranks(const site& place, const words& arguments, const words& environment = {});

  process& operator[](int rank) { return *std::next(ranks_.begin(), rank); }

  /// Requires that all succeed, and gives their output.
  std::string finish();

 private:
  std::list<process> ranks_;
};

/// Requires the exit status 0, and gives the output.
std::string output_of(const outcome& ended);

/// Checks that it ended by itself with a failure, and wrote `complaint`.
void check_refused(const outcome& ended, std::string_view complaint);

/// Checks the output of the scenario `exchange`, for ranks that fill one host after another.
void check_exchanged(const std::string& output, int size, int per_host, int times = 1);

/// The number that follows `label`.
double figure_after(std::string_view label, const std::string& output);

words heat_solver();

/// Checks that the output of `heat_solver` on six ranks has the result that `cofab run` gives.
void check_heat(const std::string& output);

}  // namespace cofab::test
