#pragma once

#include <cstdint>

namespace cofab::detail {

/// Folds `value` into a hash, for what is too long to compare in full.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) noexcept {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  hash = (hash + 1) * golden_ratio;
  hash = (hash ^ hash >> 32 ^ value) * golden_ratio;
  return hash ^ hash >> 29;
}

}  // namespace cofab::detail
