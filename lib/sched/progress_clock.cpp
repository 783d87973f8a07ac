#include "sched/progress_clock.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace cofab::detail {

void progress_clock::read(duration now, unsigned turns, std::uint64_t frames) noexcept {
  constexpr std::uint32_t shortest_gap = 20;
  const gap passed{stamp(), stamp_for(now)};
  if (std::exchange(turns_, turns) != turns) {
    last_turn_ = now;
    if (passed.to - passed.from >= shortest_gap) {
      gaps_[gaps_seen_++ % gaps_.size()] = passed;
    }
  }
  if (std::exchange(frames_, frames) != frames) {
    last_arrival_ = now;
  }
  if (passed.to != passed.from) {
    std::atomic_ref(stamp_).store(passed.to, std::memory_order_relaxed);
  }
}

duration progress_clock::age_of(std::uint32_t since) const noexcept {
  const auto known = std::span(gaps_).first(std::min(gaps_seen_, gaps_.size()));
  const auto found = std::ranges::find(known, since, &gap::from);
  return std::chrono::milliseconds(stamp() - (found != known.end() ? found->to : since));
}

}  // namespace cofab::detail
