#pragma once

#include <chrono>
#include <cstdint>

namespace cofab {

/// How a peer has kept up with this process's sends, on all communicators, since the start.
struct back_pressure {
  /// Whether `ready` would complete at once. False before the first contact.
  bool ready = false;
  /// How often it was found not ready: out of credit or room, refused by its NIC, or too late for
  /// the deadline.
  std::uint64_t rnr_events = 0;
  /// How many frames cofab sent again after its NIC refused them.
  std::uint64_t resends = 0;
  /// The time from each lack of credit or room until it was ready again.
  std::chrono::nanoseconds stalled{};
};

}  // namespace cofab
