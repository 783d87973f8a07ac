#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

namespace cofab::detail {

class executor;

/// How to reach a member of a communicator.
struct member {
  std::uint32_t peer;
  /// The number by which that member knows the communicator. Each picks its own.
  std::uint32_t context;
};

/// Added to a context for the library's own messages, which no user's receive can match.
inline constexpr std::uint32_t internal_context = 1;

struct comm_state {
  executor* home = nullptr;
  int rank = -1;
  int size = 0;
  std::uint32_t context = 0;
  std::vector<member> members;

  /// Keeps the address in `home` from passing to another runtime.
  std::weak_ptr<void> runtime_lifetime;
  std::atomic<std::uint64_t> collectives_started = 0;
  /// How many of the ranks after ours are known to be gone. Only the engine touches it.
  int ranks_gone = 0;

  [[nodiscard]] int rank_of(std::uint32_t peer) const noexcept { return static_cast<int>(peer); }
};

}  // namespace cofab::detail
