#pragma once

#include "support/checks.hpp"

namespace cofab::test {

inline std::size_t rank_of(const comm& world) { return static_cast<std::size_t>(world.rank()); }
inline std::size_t size_of(const comm& world) { return static_cast<std::size_t>(world.size()); }

/// Every size of job where ranks start quickly, and only `few` elsewhere.
inline std::vector<int> job_sizes(std::vector<int> all, std::vector<int> few) {
  const std::string transport = expected_transport();
  const bool quick = transport == "shared memory" || transport == "libfabric tcp";
  return quick ? std::move(all) : std::move(few);
}

/// Shows that the communicator works, and that its ranks are in step.
inline task<> check_usable(comm world) {
  int total = world.rank() + 1;
  co_await world.allreduce(total, sum);
  CHECK(total == world.size() * (world.size() + 1) / 2);
}

}  // namespace cofab::test
