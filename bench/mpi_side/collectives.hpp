// The workloads in which all ranks make the same call.
#pragma once

#include <mpi.h>

#include <cstddef>

#include "../common/sampler.hpp"
#include "words.hpp"

namespace bench::mpi_side {

inline void barrier(bench::trial& trial) {
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

inline void broadcast(bench::trial& trial) {
  payload& data = trial.data();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    for (int root = 0; root < trial.work().ranks; ++root) {
      const auto buffer = data.broadcast_from(root);
      MPI_Bcast(buffer.data(), count(buffer), MPI_UINT64_T, root, MPI_COMM_WORLD);
    }
  }
}

inline void allreduce(bench::trial& trial) {
  const auto out = trial.data().out();
  const auto in = trial.data().in();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    MPI_Allreduce(out.data(), in.data(), count(in), MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  }
}

inline void alltoall(bench::trial& trial) {
  payload& data = trial.data();
  const int block = count(data.out());
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    MPI_Alltoall(data.all_out().data(), block, MPI_UINT64_T, data.all_in().data(), block,
                 MPI_UINT64_T, MPI_COMM_WORLD);
  }
}

inline void collective_pass(bench::trial& trial) {
  switch (trial.work().kind) {
    case pattern::barrier:
      return barrier(trial);
    case pattern::broadcast:
      return broadcast(trial);
    case pattern::allreduce:
      return allreduce(trial);
    case pattern::alltoall:
      return alltoall(trial);
    default:
      throw unsupported(trial.work());
  }
}

inline void sample_collectives(bench::trial& trial) {
  while (trial.next()) {
    collective_pass(trial);
  }
}

}  // namespace bench::mpi_side
