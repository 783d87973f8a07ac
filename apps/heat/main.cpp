// Solves the heat equation on a plate. Each rank has a strip of rows, and puts its outer rows into
// its neighbours' windows while it computes the inner ones.
//
//   cofab run -n 4 cofab-heat

#include "plate.hpp"
#include "report.hpp"
#include "settings.hpp"

#include <cofab/cofab.hpp>

#include <algorithm>
#include <vector>

namespace heat {
namespace {

cofab::task<> solve(cofab::comm world, const settings& chosen) {
  strip mine(chosen.whole, world.rank(), world.size());
  const cofab::group neighbours(mine.neighbours());

  auto halos = co_await cofab::window<double>::allocate(world, mine.halo_cells());
  std::ranges::fill(halos.local(), ambient);

  co_await world.barrier();
  report progress(chosen, world.rank(), world.size());
  for (int step = 0; step < chosen.steps; ++step) {
    auto exposure = co_await halos.post(neighbours);  // They may now overwrite our halos.
    auto access = co_await halos.start(neighbours);
    for (const border& edge : mine.borders()) {
      co_await access.put(edge.neighbour, edge.their_halo, mine.row(edge.row));
    }
    co_await access.complete();

    mine.compute_interior();   // Meanwhile, the rows travel.
    co_await exposure.wait();  // Theirs are here.
    mine.finish_step(halos.local());
    progress.step_done();
  }
  co_await halos.close();

  std::vector<double> field(world.rank() == 0 ? chosen.whole.cells() : 0);
  const std::vector<std::size_t> counts = chosen.whole.cells_by_rank(world.size());
  co_await world.gather(0, mine.cells(), field, counts);
  progress.conclude(field);
}

}  // namespace
}  // namespace heat

int main(int argc, char** argv) {
  const heat::settings chosen = heat::parse_command_line(argc, argv);
  return cofab::run([&](cofab::comm world) { return heat::solve(world, chosen); });
}
