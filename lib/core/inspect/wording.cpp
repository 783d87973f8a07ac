#include "core/inspect/wording.hpp"

#include "fabric/phrases.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace cofab::detail::wording {

using namespace std::chrono_literals;

std::string printable(std::string_view text) {
  std::string safe;
  for (const char each : text) {
    const auto code = static_cast<unsigned char>(each);
    safe += code < 0x20 || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, each);
  }
  return safe;
}

std::string place(const source_line& where) {
  return where.line != 0 ? fmt::format("{}:{}", printable(where.file), where.line)
                         : "an unknown line";
}

std::string time(std::chrono::nanoseconds length) {
  if (length >= 10min) {
    return fmt::format("{} min", length / 1min);
  }
  if (length >= 1s) {
    return fmt::format("{:.1f} s", std::chrono::duration<double>(length).count());
  }
  return length >= 1ms || length == 0s ? fmt::format("{} ms", length / 1ms)
                                       : fmt::format("{} us", length / 1us);
}

std::string amount(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string rank(int number, int job_size) {
  return number < job_size ? fmt::format("rank {}", number)
                           : fmt::format("outside peer {}", number - job_size + 1);
}

std::string ranks(std::span<const int> numbers, int job_size) {
  const auto outsiders = std::ranges::lower_bound(numbers, job_size);
  std::vector<std::string> parts;
  if (outsiders != numbers.begin()) {
    parts.push_back(fabric::phrases::ranks({numbers.begin(), outsiders}));
  }
  for (const int outsider : std::span(outsiders, numbers.end())) {
    parts.push_back(rank(outsider, job_size));
  }
  return parts.empty() ? "no rank" : fmt::to_string(fmt::join(parts, ", "));
}

std::string tags(std::span<const std::uint64_t> values, std::string_view noun) {
  constexpr std::size_t most_shown = 8;
  const std::span shown = values.first(std::min(values.size(), most_shown));
  return fmt::format("{}{} {}{}", noun, values.size() == 1 ? "" : "s", fmt::join(shown, ", "),
                     shown.size() < values.size() ? " and more" : "");
}

std::string on(const std::string& communicator) {
  if (communicator.empty()) {
    return " on a communicator that is gone";
  }
  return communicator == "world" ? "" : " on " + printable(communicator);
}

std::string_view doing(activity what) noexcept {
  static constexpr std::array phrases{"waiting",
                                      "idle",
                                      "running",
                                      "computing, or blocked outside cofab",
                                      "stopped",
                                      "ended",
                                      "not on this host, or not in the job now"};
  return phrases[static_cast<std::size_t>(what)];
}

}  // namespace cofab::detail::wording
