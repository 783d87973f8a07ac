#pragma once

#include <cofab/error.hpp>

#include <cstdint>
#include <map>
#include <utility>

namespace cofab::detail {

/// Why a collective failed.
struct abandonment {
  errc code;
  int culprit;
};

/// Collectives are numbered from 0, and calls of `shrink` from here.
inline constexpr std::uint64_t first_shrink = std::uint64_t{1} << 63;

/// The collectives that this rank knows to have failed. Each keeps its first cause.
class abandonments {
 public:
  /// Null if it has not failed.
  [[nodiscard]] const abandonment* find(std::uint32_t context,
                                        std::uint64_t sequence) const noexcept {
    return single_.empty() && doomed_.empty() ? nullptr : search(context, sequence);
  }

  // These two return false if it was known.

  bool abandon(std::uint32_t context, std::uint64_t sequence, abandonment why) {
    return single_.try_emplace({context, sequence}, why).second;
  }

  /// All collectives from `first` on have failed, but not the calls of `shrink`.
  bool doom(std::uint32_t context, std::uint64_t first, abandonment why) {
    const auto [entry, added] = doomed_.try_emplace(context, doomed_from{first, why});
    if (!added && entry->second.first <= first) {
      return false;
    }
    entry->second.first = first;
    return true;
  }

  void forget(std::uint32_t context) {
    single_.erase(single_.lower_bound({context, 0}), single_.lower_bound({context + 1, 0}));
    doomed_.erase(context);
  }

 private:
  struct doomed_from {
    std::uint64_t first;
    abandonment why;
  };

  [[nodiscard, gnu::noinline]] const abandonment* search(std::uint32_t context,
                                                         std::uint64_t sequence) const noexcept {
    if (const auto found = single_.find({context, sequence}); found != single_.end()) {
      return &found->second;
    }
    const auto doomed = doomed_.find(context);
    const bool covered =
        doomed != doomed_.end() && sequence >= doomed->second.first && sequence < first_shrink;
    return covered ? &doomed->second.why : nullptr;
  }

  std::map<std::pair<std::uint32_t, std::uint64_t>, abandonment> single_;
  std::map<std::uint32_t, doomed_from> doomed_;
};

}  // namespace cofab::detail
