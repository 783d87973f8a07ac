#pragma once

#include <cofab/sleep.hpp>

#include <atomic>
#include <map>
#include <memory_resource>
#include <mutex>
#include <optional>
#include <vector>

namespace cofab::detail {

/// A wait that involves no other rank.
struct local_wait {
  wait_site site;
  duration age;
  bool timer = false;
  /// For a timer that will end: how soon.
  std::optional<duration> due{};
};

/// Sleeping tasks by deadline. Equal deadlines end in the order they began. Thread-safe.
class timer_queue {
 public:
  /// `duration::max()` if there is none.
  [[nodiscard]] duration next_deadline() const noexcept { return next_deadline_.load(); }

  /// Returns whether it is now the first.
  bool add(sleep_op& timer, duration now);
  void cancel(sleep_op& timer, worker& here) noexcept;
  void expire(duration now, worker& here) noexcept;
  [[nodiscard]] std::vector<local_wait> waits(duration now);

 private:
  void note_next_deadline() noexcept;

  std::atomic<duration> next_deadline_ = duration::max();
  std::mutex mutex_;
  std::pmr::unsynchronized_pool_resource pool_;
  std::pmr::map<std::pair<duration, std::uint64_t>, sleep_op*> timers_{&pool_};
  std::uint64_t tickets_ = 0;
};

}  // namespace cofab::detail
