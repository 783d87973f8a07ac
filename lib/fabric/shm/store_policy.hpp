#pragma once

#include "sched/cpu.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>

namespace cofab::fabric::shm {

/// Chooses how large frames are written into a ring. Between cores that share a cache, plain stores
/// are fastest. Between cores that do not, stores that go straight to memory are twice as fast.
/// The topology that a virtual machine shows may be false, so both ways are timed now and then.
class store_policy {
 public:
  /// Smaller frames always go through the cache.
  static constexpr std::size_t smallest_frame = 2048;

  /// Calls `write(bypass_cache)`, which writes `size` bytes.
  template <class Write>
  void write(std::size_t size, Write write) noexcept {
    const unsigned step = frames_++ % period;
    if (step >= 2) {
      write(bypass_);
      return;
    }
    const bool bypass = step == 1;
    const auto start = std::chrono::steady_clock::now();
    write(bypass);
    detail::full_fence();
    const std::chrono::duration<float> took = std::chrono::steady_clock::now() - start;
    // Interruptions only ever add time, so the estimate falls at once and rises slowly.
    float& cost = cost_per_byte_[step];
    cost = std::min(took.count() / static_cast<float>(size), cost * 1.25F);
    bypass_ = cost_per_byte_[1] * 1.15F < cost_per_byte_[0];
  }

 private:
  static constexpr unsigned period = 128;

  std::array<float, 2> cost_per_byte_{1, 1};
  unsigned frames_ = 0;
  bool bypass_ = false;
};

}  // namespace cofab::fabric::shm
