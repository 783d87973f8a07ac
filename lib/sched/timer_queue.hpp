#pragma once

#include <cofab/sleep.hpp>

#include <map>
#include <memory_resource>

namespace cofab::detail {

/// Sleeping tasks by deadline. Equal deadlines end in the order they began.
class timer_queue {
 public:
  [[nodiscard]] bool empty() const noexcept { return timers_.empty(); }

  /// `duration::max()` if there is none.
  [[nodiscard]] duration next_deadline() const noexcept;

  void add(sleep_op& timer, duration now);
  void cancel(sleep_op& timer, worker& here) noexcept;
  void expire(duration now, worker& here) noexcept;

 private:
  std::pmr::unsynchronized_pool_resource pool_;
  std::pmr::map<std::pair<duration, std::uint64_t>, sleep_op*> timers_{&pool_};
  std::uint64_t tickets_ = 0;
};

}  // namespace cofab::detail
