#pragma once

#include <atomic>
#include <cstdint>

namespace cofab::simulated_efa {

/// What the provider has done in this process, for tests to see that a case was really met.
struct statistics {
  std::atomic<std::uint64_t> transmissions;
  /// Times that the NIC ran out of retries for a packet.
  std::atomic<std::uint64_t> not_ready;
  std::atomic<std::uint64_t> reordered;
  std::atomic<std::uint64_t> transfers;
  std::atomic<std::uint64_t> registrations;
  std::atomic<std::int64_t> open_registrations;
};

/// The provider's `statistics`, for `dlsym`.
inline constexpr const char* statistics_symbol = "cofab_simulated_efa_statistics";

}  // namespace cofab::simulated_efa
