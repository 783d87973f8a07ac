#include "fabric/phrases.hpp"

#include "fabric/wire.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

namespace cofab::fabric::phrases {

std::string speaks_version(std::uint32_t theirs) {
  return fmt::format("speaks protocol version {}, and this program version {}", theirs,
                     protocol_version);
}

std::string ranks(std::span<const int> sorted, std::size_t most_runs) {
  std::vector<std::string> runs;
  auto first = sorted.begin();
  while (first != sorted.end() && runs.size() < most_runs) {
    auto last = std::adjacent_find(first, sorted.end(), [](int a, int b) { return b != a + 1; });
    last -= last == sorted.end() ? 1 : 0;
    runs.push_back(first == last ? std::to_string(*first) : fmt::format("{}-{}", *first, *last));
    first = last + 1;
  }
  return fmt::format(
      "rank{} {}{}", sorted.size() == 1 ? "" : "s", fmt::join(runs, ", "),
      first == sorted.end() ? "" : fmt::format(" and {} more", sorted.end() - first));
}

}  // namespace cofab::fabric::phrases
