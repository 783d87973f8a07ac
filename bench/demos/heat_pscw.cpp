// The twin of cofab-heat: halos travel by post, start, complete and wait.

#include <mpi.h>

#include <algorithm>
#include <span>
#include <vector>

#include "heat_twin.hpp"

namespace heat {
namespace {

MPI_Group group_of(const std::vector<int>& ranks) {
  MPI_Group everyone = MPI_GROUP_NULL;
  MPI_Group chosen = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &everyone);
  MPI_Group_incl(everyone, twin::count(ranks), ranks.data(), &chosen);
  MPI_Group_free(&everyone);
  return chosen;
}

class window_exchange {
 public:
  explicit window_exchange(const strip& mine)
      : mine_(mine), neighbours_(group_of(mine.neighbours())) {
    MPI_Info hints = MPI_INFO_NULL;
    MPI_Info_create(&hints);
    for (const char* hint : {"no_locks", "same_size", "same_disp_unit", "alloc_shared_noncontig"}) {
      MPI_Info_set(hints, hint, "true");
    }
    double* memory = nullptr;
    MPI_Win_allocate(static_cast<MPI_Aint>(mine.halo_cells() * sizeof(double)), sizeof(double),
                     hints, MPI_COMM_WORLD, static_cast<void*>(&memory), &window_);
    MPI_Info_free(&hints);
    halos_ = {memory, mine.halo_cells()};
    std::ranges::fill(halos_, ambient);
  }

  void begin() {
    MPI_Win_post(neighbours_, 0, window_);
    MPI_Win_start(neighbours_, 0, window_);
    for (const border& edge : mine_.borders()) {
      const std::span<const double> row = mine_.row(edge.row);
      MPI_Put(row.data(), twin::count(row), MPI_DOUBLE, edge.neighbour,
              static_cast<MPI_Aint>(edge.their_halo), twin::count(row), MPI_DOUBLE, window_);
    }
    MPI_Win_complete(window_);
  }

  std::span<const double> finish() {
    MPI_Win_wait(window_);
    return halos_;
  }

  void close() {
    MPI_Win_free(&window_);
    if (neighbours_ != MPI_GROUP_EMPTY) {
      MPI_Group_free(&neighbours_);
    }
  }

 private:
  const strip& mine_;
  MPI_Group neighbours_;
  MPI_Win window_ = MPI_WIN_NULL;
  std::span<double> halos_;
};

}  // namespace
}  // namespace heat

int main(int argc, char** argv) { return heat::run_twin<heat::window_exchange>(argc, argv); }
