#pragma once

#include <atomic>
#include <chrono>

namespace cofab::detail {

class executor;

/// One who waits for the worker's role to come free.
class candidate {
 public:
  /// Called under the executor's lock, from any thread.
  virtual void rouse() noexcept = 0;

 protected:
  ~candidate() = default;
};

/// Another event loop, which takes the role of the only worker in short slices.
class guest : public candidate {
 public:
  /// When to call `work` again, if `rouse` does not come first.
  struct advice {
    /// Zero means as soon as the loop's other handlers have had their turn.
    std::chrono::nanoseconds within{};
    /// If not -1, also when this becomes readable.
    int descriptor = -1;
  };

  /// A loop asks this for each operation that it starts. False if the executor has its own threads.
  static bool is_needed(executor& host) noexcept;

 protected:
  ~guest() = default;

  /// Works until there is nothing to do or `interrupt` is set, and never for long.
  advice work(executor& host, const std::atomic<bool>& interrupt) noexcept;

  /// Says that `work` will not be called for now.
  void retire(executor& host) noexcept;

 private:
  friend executor;

  bool listed_ = false;
  std::chrono::nanoseconds takeover_time_{};
};

}  // namespace cofab::detail
