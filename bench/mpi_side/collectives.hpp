// The workloads in which all ranks make the same call.
#pragma once

#include <mpi.h>

#include <cstddef>

#include "../common/sampler.hpp"
#include "words.hpp"

namespace bench::mpi_side {

/// Calls `call(root)` in each iteration, for each of the first `roots` ranks.
template <typename Call>
void repeat(const bench::trial& trial, int roots, Call call) {
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    for (int root = 0; root < roots; ++root) {
      call(root);
    }
  }
}

inline void collective_pass(bench::trial& trial) {
  payload& data = trial.data();
  const word* const out = data.out().data();
  word* const in = data.in().data();
  const int words = count(data.out());
  MPI_Datatype type = MPI_UINT64_T;
  MPI_Comm world = MPI_COMM_WORLD;
  const auto plain = [&](auto call) { repeat(trial, 1, [call](int) { call(); }); };
  const auto rooted = [&](auto call) { repeat(trial, trial.work().ranks, call); };
  switch (trial.work().kind) {
    case pattern::barrier:
      return plain([&] { MPI_Barrier(world); });
    case pattern::broadcast:
      return rooted(
          [&](int root) { MPI_Bcast(data.broadcast_from(root).data(), words, type, root, world); });
    case pattern::reduce:
      return rooted([&](int root) { MPI_Reduce(out, in, words, type, MPI_SUM, root, world); });
    case pattern::gather:
      return rooted([&](int root) { MPI_Gather(out, words, type, in, words, type, root, world); });
    case pattern::scatter:
      return rooted([&](int root) {
        word* const part = data.in(static_cast<std::size_t>(root)).data();
        MPI_Scatter(out, words, type, part, words, type, root, world);
      });
    case pattern::allreduce:
      return plain([&] { MPI_Allreduce(out, in, words, type, MPI_SUM, world); });
    case pattern::scan:
      return plain([&] { MPI_Scan(out, in, words, type, MPI_SUM, world); });
    case pattern::allgather:
      return plain([&] { MPI_Allgather(out, words, type, in, words, type, world); });
    case pattern::alltoall:
      return plain([&] { MPI_Alltoall(out, words, type, in, words, type, world); });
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
