#pragma once

#include <cofab/detail/list.hpp>
#include <cofab/detail/operation.hpp>
#include <cofab/detail/wait_site.hpp>
#include <cofab/detail/worker.hpp>

#include <cstdint>

namespace cofab::detail {

/// Finishes an operation from any thread. Until then its executor lists it for reports.
class remote_completion : job, public list_link {
 public:
  explicit remote_completion(wait_site site = {}) noexcept
      : job{&deliver}, list_link{}, site_(site) {}

  [[nodiscard]] wait_site site() const noexcept { return site_; }

  void expect(waiter& parent, worker& here) noexcept;

  /// The operation may be gone by the time it returns.
  void complete(const operation_base* failed) noexcept;

 private:
  friend executor;

  static void deliver(job& base, worker& here) noexcept;

  waiter* parent_ = nullptr;
  executor* owner_ = nullptr;
  const operation_base* failed_ = nullptr;
  wait_site site_;
  std::uint32_t since_ = 0;
};

}  // namespace cofab::detail
