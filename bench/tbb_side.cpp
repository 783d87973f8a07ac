// The twin of `fork_join` on oneTBB.

#include <oneapi/tbb/parallel_invoke.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <cstddef>

#include "common/sampler.hpp"

namespace {

// A task_group, or parallel_invoke left alone, makes a context per call and takes half as long
// again.
int fibonacci(int n, tbb::task_group_context& context) {
  if (n < 2) {
    return n;
  }
  int first = 0;
  int second = 0;
  tbb::parallel_invoke([&] { first = fibonacci(n - 1, context); },
                       [&] { second = fibonacci(n - 2, context); }, context);
  return first + second;
}

void fork_join(bench::trial& trial) {
  tbb::task_group_context context;
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    bench::check_fibonacci(fibonacci(bench::fibonacci_index, context));
  }
}

}  // namespace

int main(int argc, char** argv) {
  tbb::task_arena arena(bench::find_workload("fork_join").workers);
  return bench::run_lone_side(argc, argv, bench::pattern::fork_join, [&](bench::trial& trial) {
    arena.execute([&] { fork_join(trial); });
  });
}
