#pragma once

#include <cofab/detail/message_op.hpp>

namespace cofab::detail {

/// Which wildcards a receive has: bit 0 for the source, bit 1 for the tag.
using wildcards = unsigned;
inline constexpr wildcards wildcard_combinations = 4;

inline wildcards wildcards_of(const match_key& pattern) noexcept {
  return (pattern.peer == match_key::any_peer ? 1U : 0U) |
         ((pattern.context & match_key::any_tag_bit) != 0 ? 2U : 0U);
}

/// The one pattern with these wildcards that matches `message`.
inline match_key pattern_for(match_key message, wildcards blanks) noexcept {
  if ((blanks & 1) != 0) {
    message.peer = match_key::any_peer;
  }
  if ((blanks & 2) != 0) {
    message.tag = 0;
    message.context |= match_key::any_tag_bit;
  }
  return message;
}

inline bool matches(const match_key& pattern, const match_key& message) noexcept {
  return pattern == message || pattern == pattern_for(message, wildcards_of(pattern));
}

}  // namespace cofab::detail
