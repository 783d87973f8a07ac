// The workloads on MPI, in the style of the OSU benchmarks. bench/run compiles it once per MPI.
// Errors abort the job, which is MPI's default, so no result needs a look.

#include <mpi.h>

#include <stdexcept>

#include "common/sampler.hpp"
#include "mpi_side/collectives.hpp"
#include "mpi_side/messages.hpp"
#include "mpi_side/windows.hpp"

namespace bench::mpi_side {
namespace {

void make_progress() {
  int found = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, data_tag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

void sample(bench::trial& trial) {
  switch (family_of(trial.work().kind)) {
    case family::messages:
      return sample_messages(trial);
    case family::windows:
      return sample_windows(trial);
    case family::collectives:
      return sample_collectives(trial);
    case family::tasks:
    case family::startup:
      throw unsupported(trial.work());
  }
}

void sample(const plan& todo) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  board shared(todo.directory, rank, size, make_progress);
  run_trials(todo, shared, [](bench::trial& trial) { sample(trial); });
}

/// Thread support slows MPI down, so only a plan that needs it asks for it.
void initialise(const bench::plan& plan) {
  const int wanted = plan.threads() > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, wanted, &provided);
  if (provided < wanted) {
    throw std::runtime_error("this MPI lacks MPI_THREAD_MULTIPLE");
  }
}

}  // namespace
}  // namespace bench::mpi_side

int main(int argc, char** argv) {
  return bench::run_side(argc, argv, [](const bench::plan& plan) {
    bench::mpi_side::initialise(plan);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!plan.work.empty()) {
      bench::mpi_side::sample(plan);
    }
    MPI_Finalize();
    return 0;
  });
}
