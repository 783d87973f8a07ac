#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace heat {

/// The temperature around the plate, and of most of it at the start, in °C.
inline constexpr double ambient = 20;

/// A grid of temperatures, stored row by row. It starts with a hot stamp on it, and cools.
struct plate {
  std::size_t rows = 0;
  std::size_t columns = 0;

  [[nodiscard]] std::size_t cells() const { return rows * columns; }

  /// Rows are dealt out evenly and in order. If they run short, the last ranks have none.
  [[nodiscard]] std::size_t first_row_of(int rank, int ranks) const;
  [[nodiscard]] std::vector<std::size_t> cells_by_rank(int ranks) const;
};

/// Where two strips meet. Each needs a copy of the other's nearest row: its halo.
struct border {
  int neighbour = 0;
  std::size_t row = 0;         ///< Our row that the neighbour needs.
  std::size_t their_halo = 0;  ///< Where that goes in its halos.
  std::size_t our_halo = 0;    ///< Where its row goes in ours.
};

/// One rank's rows of a plate. A time step is `compute_interior`, then `finish_step`.
class strip {
 public:
  strip(plate whole, int rank, int ranks);

  [[nodiscard]] std::span<const border> borders() const { return borders_; }
  [[nodiscard]] std::vector<int> neighbours() const;

  /// The halos are the row above this strip, then the row below. They start as `ambient`.
  [[nodiscard]] std::size_t halo_cells() const { return 2 * columns_; }

  [[nodiscard]] std::span<const double> cells() const { return now_; }
  [[nodiscard]] std::span<const double> row(std::size_t index) const {
    return cells().subspan(index * columns_, columns_);
  }

  /// Computes the rows that need no halo. `cells` stays as it is.
  void compute_interior();

  /// Computes the first and last rows, and moves `cells` on to the new step.
  void finish_step(std::span<const double> halos);

 private:
  void compute_row(std::size_t index, std::span<const double> above, std::span<const double> below);

  std::size_t rows_;
  std::size_t columns_;
  std::vector<border> borders_;
  std::vector<double> now_;
  std::vector<double> next_;
};

/// The whole plate after some steps, computed without any communication.
std::vector<double> solve_alone(plate whole, int steps);

}  // namespace heat
