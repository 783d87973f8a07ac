// Takes one rank through every pass of every workload in a plan.
#pragma once

#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>

#include "board.hpp"
#include "plan.hpp"
#include "trial.hpp"

namespace bench {

/// Collective. Calls `run_passes(trial)` for every workload of the plan, and prints the samples.
template <typename RunPasses>
void run_trials(const plan& todo, board& shared, RunPasses run_passes) {
  std::string report;
  for (const workload& work : todo.work) {
    trial current(work, todo.budget, shared);
    run_passes(current);
    report += current.report();
  }
  std::fputs(report.c_str(), stdout);
  std::fflush(stdout);
}

/// The same for a side that keeps nothing from pass to pass: calls `run_pass(trial)` for each.
template <typename RunPass>
void take_samples(const plan& todo, board& shared, RunPass run_pass) {
  run_trials(todo, shared, [&](trial& current) {
    while (current.next()) {
      run_pass(current);
    }
  });
}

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

/// The `main` of a rival that has one rank and one pattern, which `run_pass(trial)` runs.
template <typename RunPass>
int run_lone_side(int argc, char** argv, pattern kind, RunPass run_pass) {
  return run_side(argc, argv, [&](const plan& todo) {
    if (!todo.work.empty()) {
      board alone(todo.directory, 0, 1);
      take_samples(todo, alone, [&](trial& current) {
        if (current.work().kind != kind) {
          throw unsupported(current.work());
        }
        run_pass(current);
      });
    }
    return 0;
  });
}

}  // namespace bench
