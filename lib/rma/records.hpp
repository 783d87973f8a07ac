#pragma once

#include "core/engine/records.hpp"

namespace cofab::detail {

/// The records between two ranks that do not map each other's memory. The context is the receiver's
/// number for the window. Offsets and lengths count bytes.
enum class window_record : std::uint8_t {
  // The tag is the number of an epoch. These four are in the order of `signal`.
  posted = static_cast<std::uint8_t>(first_extension_record),
  withdrawn,
  completed,
  abandoned,
  begin,  // What follows belongs to that access epoch, and waits for its post.

  // The tag is an offset, below a `reduction_code` or a `fetch_kind` in its top byte.
  put,
  accumulate,
  get,    // The payload is the length. One of 0 bytes confirms all that came before.
  fetch,  // The payload is an operand and an expected value, of 8 bytes each.

  // Each `get` and `fetch` is answered in order.
  reply,    // The next part of the data.
  refusal,  // Its exposure was aborted.

  // The tag names the request.
  lock_shared,
  lock_exclusive,
  unlock,  // It also withdraws the request.
  granted,
  denied,  // The payload is the rank that died with the lock, in 8 bytes.

  // These pass between all ranks. The tag is the sender's number for the window.
  nudge,    // Something has changed in shared memory.
  revoked,  // The sender has destroyed the window.
  quiet,    // After `revoked` from either side: the sender's transfers have all ended.
};

inline constexpr unsigned code_shift = 56;
inline constexpr std::uint64_t offset_mask = (std::uint64_t{1} << code_shift) - 1;

/// How much an origin may send for one epoch before it has seen the post, headers included.
inline constexpr std::size_t early_budget = 64 << 10;

/// How many of an origin's requests may be unanswered.
inline constexpr std::size_t most_unanswered = 4096;

}  // namespace cofab::detail
