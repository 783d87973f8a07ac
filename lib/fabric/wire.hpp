#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace cofab::fabric {

/// Covers all that crosses between processes: the directory, the handshake, shared memory, frames
/// and the records in them. Raise it with any change to one of them.
inline constexpr std::uint32_t protocol_version = 4;

static_assert(std::endian::native == std::endian::little, "the wire format is little-endian");

/// Text on the wire, padded with zeros. Longer text is cut.
template <std::size_t Capacity>
struct fixed_text {
  fixed_text() = default;
  explicit fixed_text(std::string_view text) noexcept { text.copy(letters.data(), Capacity); }

  [[nodiscard]] std::string str() const {
    return {letters.begin(), std::ranges::find(letters, '\0')};
  }

  std::array<char, Capacity> letters{};
};

}  // namespace cofab::fabric
