#pragma once

#include "fabric/link.hpp"
#include "fabric/reactor.hpp"

namespace cofab::fabric {

/// For a wait that only a new socket of this process can end, and that has no deadline since the
/// peer may be busy. Calls `give_up` if no descriptor is free, for as long as `watch` is kept.
inline void watch_descriptors(reactor& events, reactor::subscription& watch,
                              std::function<void(failure)> give_up) {
  watch = events.after(std::chrono::milliseconds(100), [&, give_up = std::move(give_up)] {
    if (const unique_fd spare{::dup(events.descriptor())}) {
      watch_descriptors(events, watch, give_up);
    } else {
      give_up({errc::limit_exceeded, "cannot be connected (this process has too many open files)"});
    }
  });
}

}  // namespace cofab::fabric
