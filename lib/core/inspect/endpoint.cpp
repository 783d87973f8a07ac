#include "core/inspect/endpoint.hpp"

#include "core/inspect/process_status.hpp"
#include "core/mix.hpp"
#include "fabric/secret.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

namespace cofab::detail {
namespace {

std::string endpoint_prefix() { return fmt::format("cofab-inspect-{}-", geteuid()); }

/// Reads a line of /proc/net/unix.
std::optional<endpoint> endpoint_in(const std::string& line, const std::string& marker) {
  constexpr int most_ranks = 1 << 22;
  constexpr std::string_view listening = " 00010000 ";
  const std::size_t start = line.find(marker);
  if (start == std::string::npos || line.find(listening) > start) {
    return std::nullopt;
  }
  endpoint found;
  char dash = 0;
  std::istringstream fields(line.substr(start + marker.size()));
  fields >> found.job >> dash >> found.size >> dash >> found.rank >> dash >> found.process >>
      dash >> found.nonce;
  const bool valid = fields && line.ends_with(found.name()) && found.rank >= 0 &&
                     found.rank < found.size && found.size <= most_ranks;
  return valid ? std::optional(found) : std::nullopt;
}

bool descends_from(int process, int ancestor) {
  while (process > 0 && process != ancestor) {
    process = status_of(process).parent;
  }
  return process > 0;
}

}  // namespace

endpoint endpoint::make(std::uint64_t job, int size, int rank) {
  return {job, size, rank, getpid(), fabric::random_value<std::uint64_t>()};
}

std::string endpoint::name() const {
  return fmt::format("{}{}-{}-{}-{}-{}", endpoint_prefix(), job, size, rank, process, nonce);
}

std::uint64_t job_number(std::string_view job_name) noexcept {
  std::uint64_t hash = 0;
  for (const char each : job_name) {
    hash = mix(hash, static_cast<unsigned char>(each));
  }
  return hash;
}

std::vector<job_endpoints> find_jobs() {
  std::map<std::pair<std::uint64_t, int>, job_endpoints> jobs;
  const std::string marker = " @" + endpoint_prefix();
  std::ifstream sockets("/proc/net/unix");
  for (std::string line; std::getline(sockets, line);) {
    if (const std::optional<endpoint> found = endpoint_in(line, marker)) {
      jobs[{found->job, found->size}].push_back(*found);
    }
  }
  std::vector<job_endpoints> all;
  for (auto& [identity, ranks] : jobs) {
    std::ranges::sort(ranks, {}, &endpoint::rank);
    all.push_back(std::move(ranks));
  }
  return all;
}

job_endpoints find_job(std::uint64_t job) {
  job_endpoints ranks;
  for (const job_endpoints& each : find_jobs()) {
    if (each.front().job == job) {
      ranks.insert(ranks.end(), each.begin(), each.end());
    }
  }
  return ranks;
}

std::vector<job_endpoints> find_jobs_of(int process) {
  std::vector<job_endpoints> jobs = find_jobs();
  for (const job_endpoints& each : jobs) {
    if (std::ranges::find(each, process, &endpoint::process) != each.end()) {
      return {each};
    }
  }
  std::erase_if(jobs, [&](const job_endpoints& each) {
    return std::ranges::none_of(
        each, [&](const endpoint& rank) { return descends_from(rank.process, process); });
  });
  return jobs;
}

}  // namespace cofab::detail
