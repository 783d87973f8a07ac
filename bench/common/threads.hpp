// Runs a pass on several plain threads at once.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <future>
#include <thread>
#include <vector>

#include "trial.hpp"

namespace bench {

/// What the acknowledgement of a window tells the sender.
enum class reply : std::uint32_t { go_on, stop };

/// Calls `stream(thread, next_reply)` on each of the workload's threads, which returns how many
/// windows it moved. `next_reply` turns to `stop` after the sample time. Ending by time keeps all
/// threads at work throughout, and bounds a side whose threads starve each other.
template <typename Stream>
void stream_on_threads(trial& pass, Stream stream) {
  alignas(128) std::atomic<reply> next_reply = reply::go_on;
  std::vector<std::future<std::size_t>> threads(static_cast<std::size_t>(pass.work().threads));
  for (std::size_t thread = 0; thread < threads.size(); ++thread) {
    threads[thread] =
        std::async(std::launch::async, [&, thread] { return stream(thread, next_reply); });
  }
  std::this_thread::sleep_for(pass.work().sample_time);
  next_reply = reply::stop;
  std::size_t windows = 0;
  for (auto& thread : threads) {
    windows += thread.get();
  }
  pass.set_iterations(windows);
}

}  // namespace bench
