#include "inspect.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "core/inspect/inquiry.hpp"
#include "core/inspect/process_status.hpp"
#include "core/inspect/wording.hpp"
#include "posix.hpp"

namespace cofab::command {
namespace {

void offer_choice(const std::vector<detail::job_endpoints>& jobs) {
  fmt::print(stderr, "cofab: {} jobs are running. Choose one:\n", jobs.size());
  for (const detail::job_endpoints& each : jobs) {
    const detail::endpoint& first = each.front();
    fmt::print(stderr, "  cofab inspect {:<8}  # {}, {}\n", first.process,
               detail::wording::printable(detail::status_of(first.process).command),
               detail::wording::amount(static_cast<std::size_t>(first.size), "rank"));
  }
}

}  // namespace

int inspect(const inspect_options& options) {
  const std::vector<detail::job_endpoints> jobs =
      options.process ? detail::find_jobs_of(*options.process) : detail::find_jobs();
  if (jobs.empty()) {
    fmt::print(stderr, "cofab: {}\n",
               options.process ? fmt::format("process {} is no rank or launcher of a job of yours",
                                             *options.process)
                               : "no job of yours is running on this host");
    return EXIT_FAILURE;
  }
  if (jobs.size() > 1) {
    offer_choice(jobs);
    return EXIT_FAILURE;
  }
  allow_all_descriptors();  // It holds a connection to each rank.
  const job_report report = detail::report_on(jobs.front(), options.patience);
  fmt::print("{}", options.json ? to_json(report) + '\n' : to_string(report));
  checked(std::fflush(stdout), "cannot write the report");
  return EXIT_SUCCESS;
}

}  // namespace cofab::command
