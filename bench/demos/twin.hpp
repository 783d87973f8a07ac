// What every MPI twin of a demo starts from.
#pragma once

#include <mpi.h>

#include <cstdio>
#include <exception>

namespace twin {

struct job {
  int rank = 0;
  int size = 0;
};

/// The body of `main`: calls `app(job)` within MPI's lifetime. An exception ends all ranks.
template <typename App>
int run(App app) {
  MPI_Init(nullptr, nullptr);
  job world;
  MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world.size);
  try {
    app(world);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "rank %d: %s\n", world.rank, failure.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}

template <typename Range>
int count(const Range& elements) {
  return static_cast<int>(elements.size());
}

}  // namespace twin
