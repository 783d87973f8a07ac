#include <cofab/simulate.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace cofab {

simulation_result::operator bool() const noexcept {
  return end == ending::finished && std::ranges::all_of(ranks, [](const simulated_rank& each) {
           return each.end == simulated_rank::ending::crashed || each.status == 0;
         });
}

std::string simulation_result::text() const {
  constexpr std::array endings{"finished", "deadlock", "livelock", "time limit reached"};
  std::string all =
      fmt::format("seed {}: {} after {:.6f} s\n", seed, endings.at(static_cast<std::size_t>(end)),
                  std::chrono::duration<double>(elapsed).count());
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const simulated_rank& each = ranks[rank];
    if (each.end == simulated_rank::ending::crashed) {
      all += fmt::format("rank {} crashed\n", rank);
    } else if (each.end == simulated_rank::ending::threw) {
      all += fmt::format("rank {} threw: {}\n", rank, each.error);
    } else if (each.end == simulated_rank::ending::returned && each.status != 0) {
      all += fmt::format("rank {} returned {}\n", rank, each.status);
    }
  }
  return report ? all + to_string(*report) : all;
}

}  // namespace cofab
