#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

/// What lies in shared memory. All of it starts as zeros.
namespace cofab::fabric::shm {

inline constexpr std::size_t line_size = 64;

/// Processors fetch lines in pairs, so what changes independently lies this far apart.
inline constexpr std::size_t apart = 2 * line_size;

inline constexpr std::size_t frame_limit = 16384 + 56;

/// Publishes a frame.
struct frame_word {
  /// Its number. This and the other counts wrap.
  std::uint16_t sequence;
  std::uint16_t size;
  /// The number of the frame that its sender expects next.
  std::uint8_t expected;
  /// How many frames this side has sent this way, if that is the express line or the lane.
  std::uint8_t sent;
  /// How many of the other side's it has taken from each.
  std::uint8_t express_taken;
  std::uint8_t lane_taken;
};

/// One side's half of the express line. A reply written to the line that the request came in needs
/// one move of that line between the cores, where a ring needs two.
struct express_slot {
  std::array<std::uint64_t, 3> frame;
  std::uint64_t word;
};

/// A place in a lane, which carries the frames that are small but cannot go express.
struct alignas(2 * apart) lane_slot {
  std::uint64_t word;
  std::array<std::byte, 2 * apart - sizeof word> frame;
};

inline constexpr std::size_t lane_length = 4;
using lane_slots = std::array<lane_slot, lane_length>;

/// The state of one large message that both sides copy.
struct copy_slot {
  std::atomic<std::uint64_t> pieces_taken;
  std::atomic<std::uint64_t> pieces_done;
};

/// What one side of a link writes, apart from its ring.
struct side_state {
  /// Whether it polls this link. If not, the peer rings its doorbell.
  alignas(apart) std::atomic<bool> watching;
  /// How far it has read the peer's ring.
  alignas(apart) std::atomic<std::uint64_t> consumed;
};

inline constexpr std::size_t copy_slot_count = 4096;

/// The start of a link's segment. The dialler is side 1. Each side's ring follows.
struct alignas(4096) segment_header {
  alignas(apart) std::array<express_slot, 2> express;
  std::array<side_state, 2> sides;
  std::array<lane_slots, 2> lanes;
  alignas(apart) std::array<std::array<copy_slot, copy_slot_count>, 2> copies;
};

/// A frame is never split, so the last in a ring may hang over the end by this much.
inline constexpr std::size_t ring_overhang = (frame_limit + 8 + 4095) / 4096 * 4096;

constexpr std::size_t segment_size(std::size_t ring_capacity) {
  return sizeof(segment_header) + 2 * (ring_capacity + ring_overhang);
}

/// The start of a process's doorbell, which all its peers map. A bit for each peer follows.
struct alignas(apart) doorbell_header {
  std::atomic<bool> asleep;
};

static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

}  // namespace cofab::fabric::shm
