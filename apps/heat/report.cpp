#include "report.hpp"

#include "picture.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string_view>

namespace heat {
namespace {

std::size_t checksum(std::span<const double> field) {
  return std::hash<std::string_view>{}(
      {reinterpret_cast<const char*>(field.data()), field.size_bytes()});
}

void check_against_serial_run(const settings& chosen, std::span<const double> field) {
  const std::vector<double> serial = solve_alone(chosen.whole, chosen.steps);
  const auto bits = [](double cell) { return std::bit_cast<std::uint64_t>(cell); };
  const auto [ours, theirs] = std::ranges::mismatch(field, serial, {}, bits, bits);
  if (ours != field.end()) {
    const auto at = static_cast<std::size_t>(ours - field.begin());
    throw std::runtime_error(fmt::format("row {}, column {} is at {} °C, but at {} in a serial run",
                                         at / chosen.whole.columns, at % chosen.whole.columns,
                                         *ours, *theirs));
  }
}

}  // namespace

report::report(const settings& chosen, int rank, int ranks)
    : chosen_(chosen), speaks_(rank == 0), stride_((chosen.steps + 9) / 10), milestone_(stride_) {
  if (speaks_) {
    fmt::print("A plate of {} × {} cells on {} rank{}\n", chosen.whole.rows, chosen.whole.columns,
               ranks, ranks == 1 ? "" : "s");
    std::fflush(stdout);
  }
  start_ = clock::now();
}

void report::show_progress() {
  elapsed_ = clock::now() - start_;
  milestone_ = std::min(done_ + stride_, chosen_.steps);
  if (speaks_) {
    fmt::print("{:>5.0f}%  step {} after {:.3f} s\n", 100.0 * done_ / chosen_.steps, done_,
               elapsed_.count());
    std::fflush(stdout);
  }
}

void report::conclude(std::span<const double> field) const {
  if (!speaks_) {
    return;
  }
  if (done_ > 0) {
    fmt::print("speed     {:.3f} µs per step\n", 1e6 * elapsed_.count() / done_);
  }
  const double total = std::accumulate(field.begin(), field.end(), 0.0);
  fmt::print("mean      {:.3f} °C\n", total / static_cast<double>(field.size()));
  fmt::print("hottest   {:.3f} °C\n", std::ranges::max(field));
  fmt::print("checksum  {:016x}\n", checksum(field));
  if (chosen_.check) {
    check_against_serial_run(chosen_, field);
    fmt::print("check     the same as a serial run, bit for bit\n");
  }
  if (!chosen_.picture.empty()) {
    write_picture(chosen_.picture, chosen_.whole, field);
    fmt::print("picture   {}\n", chosen_.picture);
  }
}

}  // namespace heat
