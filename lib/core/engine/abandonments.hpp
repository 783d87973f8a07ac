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
    return find_single(context, sequence) == nullptr &&
           single_.emplace(std::pair(context, sequence), failure{why}).second;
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

  /// This rank has finished all before `sequence`, which has failed. What still comes for any of
  /// them is of no use, so one entry can stand for all.
  void merge_up_to(std::uint32_t context, std::uint64_t sequence) {
    if (const auto last = single_.find({context, sequence}); last != single_.end()) {
      single_.erase(single_.lower_bound({context, 0}), last)->second.covers_earlier = true;
    }
  }

  void forget(std::uint32_t context) {
    single_.erase(single_.lower_bound({context, 0}), single_.lower_bound({context + 1, 0}));
    doomed_.erase(context);
  }

 private:
  struct failure {
    abandonment why;
    bool covers_earlier = false;
  };

  struct doomed_from {
    std::uint64_t first;
    abandonment why;
  };

  [[nodiscard]] const abandonment* find_single(std::uint32_t context,
                                               std::uint64_t sequence) const noexcept {
    const auto found = single_.lower_bound({context, sequence});
    const bool covered = found != single_.end() && found->first.first == context &&
                         (found->first.second == sequence || found->second.covers_earlier);
    return covered ? &found->second.why : nullptr;
  }

  [[nodiscard, gnu::noinline]] const abandonment* search(std::uint32_t context,
                                                         std::uint64_t sequence) const noexcept {
    if (const abandonment* why = find_single(context, sequence)) {
      return why;
    }
    const auto doomed = doomed_.find(context);
    const bool covered =
        doomed != doomed_.end() && sequence >= doomed->second.first && sequence < first_shrink;
    return covered ? &doomed->second.why : nullptr;
  }

  std::map<std::pair<std::uint32_t, std::uint64_t>, failure> single_;
  std::map<std::uint32_t, doomed_from> doomed_;
};

}  // namespace cofab::detail
