// cofab-bfs in MPI, but for the way that edges travel.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <vector>

#include "bfs/graph.hpp"
#include "bfs/report.hpp"
#include "bfs/search.hpp"
#include "bfs/settings.hpp"
#include "twin.hpp"

namespace bfs {

// A built-in type takes MPI's fastest path, so an edge travels as one MPI_UINT64_T.
static_assert(sizeof(edge) == sizeof(std::uint64_t));

/// An `Exchange` is made from the job and a search. `run_level()` has every edge of the frontier
/// visited by its owner.
template <typename Exchange>
int run_twin(int argc, char** argv) {
  const settings chosen = parse_command_line(argc, argv);
  return twin::run([&](twin::job world) {
    const graph whole = generate(chosen);
    search mine(whole, world.rank, world.size);
    report results(whole, world.rank, world.size);
    std::vector<vertex> parents(mine.parents().size() * static_cast<std::size_t>(world.size));
    Exchange edges(world, mine);

    for (const vertex root : whole.roots) {
      MPI_Barrier(MPI_COMM_WORLD);
      const auto start = clock::now();
      mine.start(root);
      for (std::uint64_t reached = 1; reached > 0;) {
        edges.run_level();
        const std::uint64_t reached_here = mine.next_level();
        MPI_Allreduce(&reached_here, &reached, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
      }
      const seconds elapsed = clock::now() - start;

      const int block = twin::count(mine.parents());
      MPI_Gather(mine.parents().data(), block, MPI_UINT32_T, parents.data(), block, MPI_UINT32_T, 0,
                 MPI_COMM_WORLD);
      results.add(root, parents, elapsed);
    }
    results.conclude();
  });
}

}  // namespace bfs
