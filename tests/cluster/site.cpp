#include "cluster/site.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace cofab::test {
namespace {

words unless_root(const words& options) { return ::geteuid() == 0 ? words{} : options; }

words unshare() {
  return words{"unshare", "--net", "--mount-proc", "--pid", "--fork", "--kill-child"} +
         unless_root({"--map-root-user"});
}

std::string checksum_in(const std::string& output) {
  const std::size_t at = output.find("checksum");
  REQUIRE(at != std::string::npos);
  return output.substr(at, output.find('\n', at) - at);
}

}  // namespace

words operator+(words left, const words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

site::site() : holder_({.arguments = unshare() + words{COFAB_SITE, "up"}}) {
  const bool ready = holder_.wait_for_out("ready");
  REQUIRE_MESSAGE(ready, holder_.so_far().err);
}

command site::control(const words& arguments) const {
  return {.arguments =
              words{"nsenter", fmt::format("--target={}", holder_.pid()), "--net", "--mount",
                    fmt::format("--pid=/proc/{}/ns/pid_for_children", holder_.pid())} +
              unless_root({"--user", "--preserve-credentials"}) + words{COFAB_SITE} + arguments};
}

command site::on(int host, const words& arguments, const words& environment) const {
  command what = control(words{"on", fmt::format("h{}", host)} + arguments);
  what.environment = environment;
  return what;
}

words variables_of(int rank, int size) {
  return {fmt::format("RANK={}", rank), fmt::format("WORLD_SIZE={}", size), "MASTER_ADDR=h0",
          "MASTER_PORT=29500", fmt::format("COFAB_SECRET={}", shared_secret)};
}

six_ranks::six_ranks(const site& place, const words& arguments, const words& environment) {
  for (int rank = 0; rank < 6; ++rank) {
    ranks_.emplace_back(place.on(rank / 2, arguments, variables_of(rank, 6) + environment));
  }
}

std::string six_ranks::finish() {
  outcome all;
  for (process& rank : ranks_) {
    const outcome ended = rank.wait();
    all = {all.status | ended.status, all.out + ended.out, all.err + ended.err};
  }
  return output_of(all);
}

std::string output_of(const outcome& ended) {
  INFO(ended.out, ended.err);
  REQUIRE(ended.status == 0);
  return ended.out;
}

void check_refused(const outcome& ended, std::string_view complaint) {
  INFO(ended.out, ended.err);
  CHECK_FALSE(ended.timed_out);
  CHECK(ended.status != 0);
  CHECK_MESSAGE(contains(ended.err, complaint), std::string(complaint));
  CHECK_FALSE(contains(ended.err, shared_secret));
}

void check_exchanged(const std::string& output, int size, int per_host, int times) {
  INFO(output);
  for (int rank = 0; rank < size; ++rank) {
    std::string line = fmt::format("rank {} uses", rank);
    for (int peer = 0; peer < size; ++peer) {
      line += peer == rank                         ? " self"
              : peer / per_host == rank / per_host ? " shared"
                                                   : " libfabric";
    }
    line += per_host < size ? ", with a port and libfabric\n" : ", with no port and no libfabric\n";
    CHECK_MESSAGE(occurrences(output, line) == times, line);
  }
}

double figure_after(std::string_view label, const std::string& output) {
  const std::size_t at = output.find(label);
  REQUIRE_MESSAGE(at != std::string::npos, output);
  return std::stod(output.substr(at + label.size()));
}

words heat_solver() {
  return {COFAB_HEAT, "--rows", "61",        "--columns", "47",
          "--steps",  "40",     "--picture", "",          "--check"};
}

void check_heat(const std::string& output) {
  static const std::string expected = checksum_in(output_of(
      run_process({.arguments = words{COFAB_COMMAND, "run", "-n", "6"} + heat_solver()})));
  INFO(output);
  CHECK(occurrences(output, "on 6 ranks") == 1);
  CHECK(checksum_in(output) == expected);
}

}  // namespace cofab::test
