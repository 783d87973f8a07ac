// cofab-heat in MPI, but for the way that halos travel.
#pragma once

#include <mpi.h>

#include <numeric>
#include <vector>

#include "heat/plate.hpp"
#include "heat/report.hpp"
#include "heat/settings.hpp"
#include "twin.hpp"

namespace heat {

inline std::vector<double> gather_field(twin::job world, plate whole, const strip& mine) {
  std::vector<int> counts;
  for (const std::size_t cells : whole.cells_by_rank(world.size)) {
    counts.push_back(static_cast<int>(cells));
  }
  std::vector<int> offsets(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), 0);

  std::vector<double> field(world.rank == 0 ? whole.cells() : 0);
  MPI_Gatherv(mine.cells().data(), twin::count(mine.cells()), MPI_DOUBLE, field.data(),
              counts.data(), offsets.data(), MPI_DOUBLE, 0, MPI_COMM_WORLD);
  return field;
}

/// An `Exchange` is made from a strip. `begin()` sends its rows, and `finish()` returns its halos.
template <typename Exchange>
int run_twin(int argc, char** argv) {
  const settings chosen = parse_command_line(argc, argv);
  return twin::run([&](twin::job world) {
    strip mine(chosen.whole, world.rank, world.size);
    Exchange halos(mine);

    MPI_Barrier(MPI_COMM_WORLD);
    report progress(chosen, world.rank, world.size);
    for (int step = 0; step < chosen.steps; ++step) {
      halos.begin();
      mine.compute_interior();
      mine.finish_step(halos.finish());
      progress.step_done();
    }
    halos.close();
    progress.conclude(gather_field(world, chosen.whole, mine));
  });
}

}  // namespace heat
