#include "plate.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace heat {
namespace {

/// The share of a difference that flows between two cells in one step. Above 0.25 is unstable.
constexpr double diffusivity = 0.2;

constexpr double stamp_temperature = 1000;

// clang-format off
constexpr auto stamp = std::to_array<std::string_view>({
    "                             ",
    "                             ",
    "               ##      #     ",
    "              #        #     ",
    "    ###  ##  ###   ### ###   ",
    "   #    #  #  #   #  # #  #  ",
    "   #    #  #  #   #  # #  #  ",
    "    ###  ##   #    ### ###   ",
    "                             ",
    "                             ",
});
// clang-format on

double initial_temperature(plate whole, std::size_t row, std::size_t column) {
  const std::string_view line = stamp[(2 * row + 1) * stamp.size() / (2 * whole.rows)];
  const char mark = line[(2 * column + 1) * line.size() / (2 * whole.columns)];
  return mark == '#' ? stamp_temperature : ambient;
}

}  // namespace

std::size_t plate::first_row_of(int rank, int ranks) const {
  const auto before = static_cast<std::size_t>(rank);
  const auto all = static_cast<std::size_t>(ranks);
  return before * (rows / all) + std::min(before, rows % all);
}

std::vector<std::size_t> plate::cells_by_rank(int ranks) const {
  std::vector<std::size_t> counts;
  counts.reserve(static_cast<std::size_t>(ranks));
  for (int rank = 0; rank < ranks; ++rank) {
    counts.push_back((first_row_of(rank + 1, ranks) - first_row_of(rank, ranks)) * columns);
  }
  return counts;
}

strip::strip(plate whole, int rank, int ranks) : columns_(whole.columns) {
  const std::size_t first = whole.first_row_of(rank, ranks);
  const std::size_t end = whole.first_row_of(rank + 1, ranks);
  rows_ = end - first;

  if (rows_ > 0 && first > 0) {
    borders_.push_back({.neighbour = rank - 1, .row = 0, .their_halo = columns_, .our_halo = 0});
  }
  if (end < whole.rows) {
    borders_.push_back(
        {.neighbour = rank + 1, .row = rows_ - 1, .their_halo = 0, .our_halo = columns_});
  }

  now_.reserve(rows_ * columns_);
  for (std::size_t row = first; row < end; ++row) {
    for (std::size_t column = 0; column < columns_; ++column) {
      now_.push_back(initial_temperature(whole, row, column));
    }
  }
  next_.resize(now_.size());
}

std::vector<int> strip::neighbours() const {
  std::vector<int> ranks(borders_.size());
  std::ranges::transform(borders_, ranks.begin(), &border::neighbour);
  return ranks;
}

void strip::compute_interior() {
  for (std::size_t index = 1; index + 1 < rows_; ++index) {
    compute_row(index, row(index - 1), row(index + 1));
  }
}

void strip::finish_step(std::span<const double> halos) {
  const std::span<const double> above = halos.first(columns_);
  const std::span<const double> below = halos.last(columns_);
  if (rows_ == 1) {
    compute_row(0, above, below);
  } else if (rows_ > 1) {
    compute_row(0, above, row(1));
    compute_row(rows_ - 1, row(rows_ - 2), below);
  }
  now_.swap(next_);
}

void strip::compute_row(std::size_t index, std::span<const double> above,
                        std::span<const double> below) {
  const std::span<const double> here = row(index);
  const std::span<double> out = std::span(next_).subspan(index * columns_, columns_);
  const auto compute = [&](std::size_t at, double left, double right) {
    out[at] = here[at] + diffusivity * (above[at] + below[at] + left + right - 4 * here[at]);
  };

  const std::size_t last = columns_ - 1;
  if (last == 0) {
    compute(0, ambient, ambient);
    return;
  }
  compute(0, ambient, here[1]);
  for (std::size_t at = 1; at < last; ++at) {
    compute(at, here[at - 1], here[at + 1]);
  }
  compute(last, here[last - 1], ambient);
}

std::vector<double> solve_alone(plate whole, int steps) {
  strip all(whole, 0, 1);
  const std::vector<double> halos(all.halo_cells(), ambient);
  for (int step = 0; step < steps; ++step) {
    all.compute_interior();
    all.finish_step(halos);
  }
  return {all.cells().begin(), all.cells().end()};
}

}  // namespace heat
