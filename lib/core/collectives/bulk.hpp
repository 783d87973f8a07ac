#pragma once

#include "core/collectives/partition.hpp"

#include <cofab/detail/move_memory.hpp>

/// Ways to move data that is too large to ride along in the opening.
namespace cofab::detail {

/// With what goes along, this much fits one frame.
inline constexpr std::size_t one_frame = 16'000;

/// Whether a buffer that every rank needs is sooner there by riding, which sends all of it in each
/// of a few steps, than in one step for each rank.
constexpr bool rides(std::size_t size, std::size_t ranks) noexcept {
  return size <= std::max<std::size_t>(one_frame, ranks * 4096);
}

/// Long buffers move in pieces of at most this size, which stay in the cache between steps.
inline constexpr std::size_t largest_piece = 256 << 10;

/// One of `ranks` pieces of `size` bytes, or less if that would be too large. It is never 0.
constexpr std::size_t piece_size(std::size_t size, std::size_t ranks,
                                 std::size_t element_size = 1) noexcept {
  const std::size_t elements =
      std::min((size / element_size + ranks - 1) / ranks, largest_piece / element_size);
  return std::max<std::size_t>(elements, 1) * element_size;
}

inline bool overlap(bytes left, bytes right) noexcept {
  const std::less<> less;
  return !left.empty() && !right.empty() && less(left.data(), right.data() + right.size()) &&
         less(right.data(), left.data() + left.size());
}

/// `memmove` that allows null with no bytes.
inline void move_bytes(writable_bytes to, bytes from) noexcept {
  if (from.size() <= one_frame && !overlap(to, from)) {
    fabric::copy_bytes(to.data(), from);
  } else if (to.data() != from.data()) {
    move_memory(to.data(), from.data(), from.size());
  }
}

/// Points `data` to a copy, and returns the owner of that.
stored_message_ptr set_aside(bytes& data);

/// Each rank gives `ours`, and gets all other parts of `data`. Every link carries each part once.
task<> pass_round_the_ring(const collective& call, bytes ours, writable_bytes data,
                           partition parts);

/// The same in as few steps as the opening has, for small parts. Ours is in `data`.
task<> pass_along_the_opening(const collective& call, writable_bytes data, partition parts);

/// Sends each other rank its part of `in` and receives its part of `out`, all at once. Parts of up
/// to `skipped` bytes are left out.
task<> deliver_directly(const collective& call, bytes in, partition in_parts, writable_bytes out,
                        partition out_parts, std::size_t skipped = 0);

}  // namespace cofab::detail
