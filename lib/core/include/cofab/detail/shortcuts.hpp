#pragma once

#include <cofab/detail/message_op.hpp>

#include <chrono>
#include <cstring>

/// A *run* is a series of small buffered messages with the same size, tag, communicator and ranks.
/// It travels and is stored as one record, so that adding or taking a message is only a copy.
namespace cofab::detail {

inline constexpr std::size_t largest_in_run = 128;

/// The run that is being gathered for one peer. While there is none, it has no room.
struct open_run {
  std::uint64_t tag = 0;
  std::uint32_t context = 0;
  std::uint32_t unit = 1;
  std::byte* next = nullptr;
  std::byte* end = nullptr;
};

/// The stored run that a receive took from last.
struct current_run {
  /// That receive's key. No older message matches it.
  match_key pattern{};
  const std::byte* next = nullptr;
  /// Taking this message ends the run, which is the engine's job.
  const std::byte* last = nullptr;
  std::size_t unit = 0;
  std::uint64_t tag = 0;
  int source = 0;
};

/// The part of the engine that a task can use without a call, if there is only one worker.
class shortcuts {
 public:
  /// Whether `op` has not been started, and may use its `quick` here.
  static bool open_to(const message_op& op, const worker& here) noexcept {
    return op.start_as == message_op::readiness::ready && op.quick != nullptr &&
           op.home == &here.owner() && !here.threaded();
  }

  // Each of these three finishes `op`, or returns false and changes nothing.

  bool append(message_op& op) noexcept {
    open_run& run = sending[op.key.peer];
    std::byte* const place = run.next;
    const std::size_t size = op.size;
    if (place == run.end || run.unit != size || run.tag != op.key.tag ||
        run.context != op.key.context) {
      return false;
    }
    run.next = place + size;
    misses_allowed = misses_after_append;
    copy(place, op.data, size);
    return succeed(op);
  }

  bool take(message_op& op) noexcept {
    const std::byte* const place = receiving.next;
    const std::size_t size = receiving.unit;
    if (place == receiving.last || op.key != receiving.pattern || op.size < size) {
      return false;
    }
    receiving.next = place + size;
    op.rank = receiving.source;
    op.key.tag = receiving.tag;
    op.size = size;
    copy(op.data, place, size);
    return succeed(op);
  }

  bool miss(message_op& op) noexcept {
    if (misses_allowed == 0 || op.key != absent) {
      return false;
    }
    --misses_allowed;
    op.lookup = message_op::manner::missed;
    return succeed(op);
  }

  /// Counts a shortcut, and says whether the task should now let others run. Turns are measured in
  /// time, since one of a fixed number of shortcuts would cost more to end than it took.
  bool ends_turn(const worker& here) noexcept { return --steps_ == 0 && turn_is_long(here); }

  /// For each peer.
  open_run* sending = nullptr;
  current_run receiving;
  /// A pattern that no stored message matches.
  match_key absent = no_pattern;
  /// While a task is buffering, a `try_recv` that finds nothing need not transmit and poll.
  unsigned misses_allowed = 0;

  static constexpr match_key no_pattern{1, ~std::uint32_t{0}, 0};
  static constexpr unsigned misses_after_append = 32;

 private:
  static constexpr unsigned steps_per_clock_reading = 64;

  static void copy(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    if (size == 8) [[likely]] {
      std::memcpy(to, from, 8);
    } else if (size == 16) {
      std::memcpy(to, from, 16);
    } else if (size == 4) {
      std::memcpy(to, from, 4);
    } else {
      std::memcpy(to, from, size);
    }
  }

  static bool succeed(message_op& op) noexcept {
    op.state = message_op::phase::succeeded;
    op.start_as = message_op::readiness::used;
    return true;
  }

  bool turn_is_long(const worker& here) noexcept;

  unsigned steps_ = steps_per_clock_reading;
  unsigned readings_ = 0;
  std::chrono::nanoseconds first_reading_{};
};

}  // namespace cofab::detail
