// The workloads in which all ranks make the same call.
#pragma once

#include <cofab/cofab.hpp>

#include <cstddef>

#include "../common/sampler.hpp"

namespace bench::cofab_side {

inline cofab::task<> barrier(cofab::comm world, bench::trial& trial) {
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    co_await world.barrier();
  }
}

inline cofab::task<> broadcast(cofab::comm world, bench::trial& trial) {
  payload& data = trial.data();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    for (int root = 0; root < trial.work().ranks; ++root) {
      co_await world.broadcast(root, data.broadcast_from(root));
    }
  }
}

inline cofab::task<> allreduce(cofab::comm world, bench::trial& trial) {
  payload& data = trial.data();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    co_await world.allreduce(data.out(), data.in(), cofab::sum);
  }
}

inline cofab::task<> alltoall(cofab::comm world, bench::trial& trial) {
  payload& data = trial.data();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    co_await world.alltoall(data.all_out(), data.all_in());
  }
}

inline cofab::task<> collective_pass(const cofab::comm& world, bench::trial& trial) {
  switch (trial.work().kind) {
    case pattern::barrier:
      return barrier(world, trial);
    case pattern::broadcast:
      return broadcast(world, trial);
    case pattern::allreduce:
      return allreduce(world, trial);
    case pattern::alltoall:
      return alltoall(world, trial);
    default:
      throw unsupported(trial.work());
  }
}

inline void sample_collectives(cofab::runtime& rt, bench::trial& trial) {
  while (trial.next()) {
    rt.block_on(collective_pass(rt.world(), trial));
  }
}

}  // namespace bench::cofab_side
