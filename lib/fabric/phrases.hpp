#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>

/// What several parts say of a peer, so that they all say it alike.
namespace cofab::fabric::phrases {

// These follow the name of the peer.

inline constexpr const char* has_left = "has left the job";
inline constexpr const char* has_died = "ended without leaving the job";
inline constexpr const char* was_not_reached = "was not reached before this rank left";
inline constexpr const char* lost_with_launcher = "cannot be found, since the launcher is gone";

std::string speaks_version(std::uint32_t theirs);

/// "rank 3", or "ranks 1, 4-7". Those beyond `most_runs` are only counted. `sorted` is not empty.
std::string ranks(std::span<const int> sorted,
                  std::size_t most_runs = std::numeric_limits<std::size_t>::max());

}  // namespace cofab::fabric::phrases
