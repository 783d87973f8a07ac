#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace cofab::test {

using buffer = std::vector<std::byte>;

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

/// Above the eager limit of every transport, so a send of this size waits for its receive.
inline constexpr std::size_t large = 256 * kib + 3;

/// Bytes that depend on their offset and on `seed`. A shorter pattern is a prefix of a longer one.
buffer pattern(std::size_t size, std::uint64_t seed = 0);
bool has_pattern(std::span<const std::byte> bytes, std::uint64_t seed = 0);

/// Bytes by which to see that nothing has written to them.
buffer blank(std::size_t size);
bool is_blank(std::span<const std::byte> bytes);

}  // namespace cofab::test
