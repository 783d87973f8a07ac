// The workloads in which all ranks make the same call.
#pragma once

#include <cofab/cofab.hpp>

#include <cstddef>

#include "../common/sampler.hpp"

namespace bench::cofab_side {

/// Awaits `call(root)` in each iteration, for each of the first `roots` ranks.
template <typename Call>
cofab::task<> repeat(const bench::trial& trial, int roots, Call call) {
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    for (int root = 0; root < roots; ++root) {
      co_await call(root);
    }
  }
}

inline cofab::task<> collective_pass(const cofab::comm& world, bench::trial& trial) {
  payload& data = trial.data();
  const auto plain = [&](auto call) { return repeat(trial, 1, [call](int) { return call(); }); };
  const auto rooted = [&](auto call) { return repeat(trial, world.size(), call); };
  switch (trial.work().kind) {
    case pattern::barrier:
      return plain([&] { return world.barrier(); });
    case pattern::broadcast:
      return rooted([&](int root) { return world.broadcast(root, data.broadcast_from(root)); });
    case pattern::reduce:
      return rooted(
          [&](int root) { return world.reduce(root, data.out(), data.in(), cofab::sum); });
    case pattern::gather:
      return rooted([&](int root) { return world.gather(root, data.out(), data.all_in()); });
    case pattern::scatter:
      return rooted([&](int root) {
        return world.scatter(root, data.all_out(), data.in(static_cast<std::size_t>(root)));
      });
    case pattern::allreduce:
      return plain([&] { return world.allreduce(data.out(), data.in(), cofab::sum); });
    case pattern::scan:
      return plain([&] { return world.scan(data.out(), data.in(), cofab::sum); });
    case pattern::allgather:
      return plain([&] { return world.allgather(data.out(), data.all_in()); });
    case pattern::alltoall:
      return plain([&] { return world.alltoall(data.all_out(), data.all_in()); });
    default:
      throw unsupported(trial.work());
  }
}

inline void sample_collectives(cofab::runtime& rt, bench::trial& trial) {
  const cofab::comm world = rt.world();
  while (trial.next()) {
    rt.block_on(collective_pass(world, trial));
  }
}

}  // namespace bench::cofab_side
