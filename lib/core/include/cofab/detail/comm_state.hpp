#pragma once

#include <cofab/detail/sync.hpp>

#include <atomic>
#include <cstdint>
#include <memory>
#include <source_location>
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

/// Set in the contexts that belong to the engine's `extension`.
inline constexpr std::uint32_t extension_context = 2;

/// A connection to or from a service. It closes when the last owner of this lets go.
struct connection_record {
  std::uint32_t peer;
  /// Ours, for each communicator over it. Only the engine touches them.
  std::vector<std::uint32_t> contexts;
};

struct comm_state : std::enable_shared_from_this<comm_state> {
  /// A communicator of the same runtime. Call it from a task.
  [[nodiscard]] std::shared_ptr<comm_state> derive(int own_rank, std::vector<member> all,
                                                   std::source_location where) const;

  /// -1 if `peer` is no member.
  [[nodiscard]] int rank_of(std::uint32_t peer) const noexcept {
    return peer < members.size() && members[peer].peer == peer ? static_cast<int>(peer)
                                                               : search_rank_of(peer);
  }

  [[nodiscard]] int search_rank_of(std::uint32_t peer) const noexcept;

  executor* home = nullptr;
  int rank = -1;
  int size = 0;
  std::uint32_t context = 0;
  std::vector<member> members;
  /// The ranks that differ from their peer numbers, sorted by peer number.
  std::vector<int> displaced;
  std::source_location made_at;

  /// Keeps the address in `home` from passing to another runtime.
  std::weak_ptr<void> runtime_lifetime;
  /// Null within a job.
  std::shared_ptr<connection_record> connection;
  shared_word<std::uint64_t> collectives_started{0};
  shared_word<std::size_t> collectives_running{0};
  std::atomic<std::uint64_t> shrinks_started = 0;

  // Only the engine touches these.

  /// How many of the ranks after ours are known to be gone.
  int ranks_gone = 0;
  /// By rank: whether `next_failure` has yielded it.
  std::vector<bool> deaths_reported;
  /// Whether the members are being told that a death has ended its collectives.
  mutable bool doom_spread = false;
};

}  // namespace cofab::detail
