#pragma once

#include <cstdint>

namespace cofab::detail {

/// What watches a real process on behalf of people. The engine owns it, and calls it from inside.
class watcher {
 public:
  virtual ~watcher() = default;

  /// The process is about to sleep.
  virtual void on_idle() noexcept = 0;

  /// The number by which inquiries know the job.
  [[nodiscard]] virtual std::uint64_t job() const noexcept = 0;
};

}  // namespace cofab::detail
