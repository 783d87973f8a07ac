#pragma once

#include <liburing.h>

#include <chrono>

namespace cofab::detail {

/// Blocks a thread until a descriptor is readable: in io_uring, or where that is denied, in ppoll.
class sleeper {
 public:
  sleeper() = default;
  ~sleeper();
  sleeper(const sleeper&) = delete;
  sleeper& operator=(const sleeper&) = delete;

  /// May return early.
  void sleep(int descriptor, std::chrono::nanoseconds limit) noexcept;

 private:
  enum class ring_state { unopened, open, denied };

  bool sleep_in_ring(int descriptor, const timespec* limit) noexcept;

  io_uring ring_{};
  ring_state state_ = ring_state::unopened;
};

}  // namespace cofab::detail
