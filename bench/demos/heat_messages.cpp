// cofab-heat as most MPI programs would do it: halos travel as non-blocking messages.

#include <mpi.h>

#include <span>
#include <vector>

#include "heat_twin.hpp"

namespace heat {
namespace {

class message_exchange {
 public:
  explicit message_exchange(const strip& mine) : mine_(mine), halos_(mine.halo_cells(), ambient) {}

  void begin() {
    for (const border& edge : mine_.borders()) {
      const std::span<const double> row = mine_.row(edge.row);
      MPI_Irecv(&halos_[edge.our_halo], twin::count(row), MPI_DOUBLE, edge.neighbour, 0,
                MPI_COMM_WORLD, &requests_.emplace_back());
      MPI_Isend(row.data(), twin::count(row), MPI_DOUBLE, edge.neighbour, 0, MPI_COMM_WORLD,
                &requests_.emplace_back());
    }
  }

  std::span<const double> finish() {
    MPI_Waitall(twin::count(requests_), requests_.data(), MPI_STATUSES_IGNORE);
    requests_.clear();
    return halos_;
  }

  static void close() {}

 private:
  const strip& mine_;
  std::vector<double> halos_;
  std::vector<MPI_Request> requests_;
};

}  // namespace
}  // namespace heat

int main(int argc, char** argv) { return heat::run_twin<heat::message_exchange>(argc, argv); }
