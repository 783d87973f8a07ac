// The workloads that need nothing but the scheduler.
#pragma once

#include <cofab/cofab.hpp>

#include <cstddef>

#include "../common/sampler.hpp"

namespace bench::cofab_side {

inline cofab::task<> yield(bench::trial& trial) {
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    co_await cofab::yield();
  }
}

inline cofab::task<int> fibonacci(int n) {
  if (n < 2) {
    co_return n;
  }
  const auto halves = co_await cofab::when_all(fibonacci(n - 1), fibonacci(n - 2));
  co_return std::get<0>(halves) + std::get<1>(halves);
}

inline cofab::task<> fork_join(bench::trial& trial) {
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    check_fibonacci(co_await fibonacci(fibonacci_index));
  }
}

inline void sample_tasks(cofab::runtime& rt, bench::trial& trial) {
  while (trial.next()) {
    if (trial.work().kind == pattern::yield) {
      rt.block_on(yield(trial));
    } else {
      rt.block_on(fork_join(trial));
    }
  }
}

}  // namespace bench::cofab_side
