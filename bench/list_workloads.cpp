// Prints the workloads for bench/run, one JSON object per line.

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "common/sweep.hpp"

namespace {

std::string_view unit(bench::metric figure) {
  switch (figure) {
    case bench::metric::latency:
    case bench::metric::round_time:
      return "µs";
    case bench::metric::rate:
      return "M/s";
    case bench::metric::bandwidth:
      return "GB/s";
    case bench::metric::cpu_share:
      return "%";
    case bench::metric::step_time:
      return "ns";
    case bench::metric::run_time:
    case bench::metric::wall_time:
      return "ms";
  }
  return {};
}

std::string_view name(bench::family rows) {
  switch (rows) {
    case bench::family::messages:
      return "messages";
    case bench::family::windows:
      return "windows";
    case bench::family::collectives:
      return "collectives";
    case bench::family::tasks:
      return "tasks";
    case bench::family::startup:
      return "startup";
  }
  return {};
}

std::string to_json(const bench::goal& goal) {
  if (!goal.measured) {
    return "null";
  }
  return fmt::format(R"({{"ratio": {}, "ceiling": {}, "polling_ceiling": {}, "bare_ratio": {}, )"
                     R"("surcharge": {}}})",
                     goal.ratio, goal.ceiling, goal.polling_ceiling, goal.bare_ratio,
                     goal.surcharge);
}

}  // namespace

int main() {
  using bench::metric;
  for (const bench::workload& work : bench::every_workload()) {
    fmt::print(R"({{"name": "{}", "family": "{}", "unit": "{}", )"
               R"("higher_is_better": {}, "whole_command": {}, )"
               R"("follows_hop": {}, "ranks": {}, "threads": {}, "workers": {}, "cores": {}, )"
               R"("rivals": "{}", "baseline": "{}", "goals": {{"same-host": {}, "tcp": {}}}}})"
               "\n",
               work.name, name(family_of(work.kind)), unit(work.figure),
               work.figure == metric::rate || work.figure == metric::bandwidth,
               work.figure == metric::wall_time, work.follows_hop(), work.ranks + work.bystanders(),
               work.threads, work.workers, work.cores, work.rivals, work.baseline,
               to_json(work.same_host), to_json(work.tcp));
  }
}
