#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cofab::detail {

/// The Unix socket on which a rank answers inquiries. It has no file, and its name tells whose it
/// is, so that a rank can be found while it is too busy to say.
struct endpoint {
  /// One for this process, whose name nobody can have taken beforehand.
  static endpoint make(std::uint64_t job, int size, int rank);

  [[nodiscard]] std::string name() const;

  std::uint64_t job = 0;
  int size = 0;
  int rank = 0;
  int process = 0;
  std::uint64_t nonce = 0;
};

/// The `job` of the ranks whose directory has this name.
std::uint64_t job_number(std::string_view job_name) noexcept;

/// The endpoints of one job, by rank.
using job_endpoints = std::vector<endpoint>;

/// The jobs on this host whose names claim that they are this user's. It connects to none.
std::vector<job_endpoints> find_jobs();

/// Empty if it has no rank here.
job_endpoints find_job(std::uint64_t job);

/// The job that `process` is a rank of, or else those that have a rank among its descendants.
std::vector<job_endpoints> find_jobs_of(int process);

}  // namespace cofab::detail
