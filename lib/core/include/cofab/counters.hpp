#pragma once

#include <chrono>
#include <cstdint>

namespace cofab {

/// What one rank has done since it joined, on all communicators.
struct counters {
  /// Messages and their payload, with those of collectives and notifications. One that waits for
  /// its receive counts once it has matched; any other, once it is sent or has arrived.
  std::uint64_t messages_sent = 0;
  std::uint64_t messages_received = 0;
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;

  /// What the transports carried. Small messages share frames.
  std::uint64_t frames_sent = 0;
  std::uint64_t frames_received = 0;

  /// Messages that arrived before their receive had started.
  std::uint64_t unexpected_messages = 0;

  /// The sums of `rnr_events` and `stalled` in each peer's `back_pressure`.
  std::uint64_t stalls = 0;
  std::chrono::nanoseconds stalled{};

  /// Jobs that one worker took from another.
  std::uint64_t steals = 0;

  /// How often the rank had nothing to do for long enough to sleep.
  std::uint64_t sleeps = 0;

  bool operator==(const counters&) const = default;
};

}  // namespace cofab
