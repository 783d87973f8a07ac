#include "support/process.hpp"

#include <doctest/doctest.h>

#include <filesystem>

namespace cofab::test {
namespace {

outcome info(const std::vector<std::string>& environment) {
  return run_process({.arguments = {COFAB_COMMAND, "info"}, .environment = environment});
}

outcome validate(const std::vector<std::string>& environment) {
  return run_process({.arguments = {COFAB_COMMAND, "validate"}, .environment = environment});
}

const std::string with_efa =
    "FI_PROVIDER_PATH=" + std::filesystem::path(COFAB_SIMULATED_EFA).parent_path().string();

void check_output(const outcome& ended, std::initializer_list<const char*> parts) {
  INFO(ended.out, ended.err);
  CHECK(ended.status == 0);
  for (const char* part : parts) {
    INFO(std::string(part));
    CHECK(occurrences(ended.out, part) != 0);
  }
}

TEST_CASE("info lists the settings and the providers, and explains its choice") {
  check_output(info({"COFAB_PEER_TIMEOUT=2min", "COFAB_RNR_RETRY=0", "COFAB_RNR_DEADLINE=0.25"}),
               {"120s", "COFAB_PROVIDER is not set", "Providers of libfabric", "tcp",
                "the best one found", "through shared memory", "NIC retries: not applicable",
                "deadline: 250ms", "Only the deadline applies"});
}

TEST_CASE("info names a variable that is no setting, and keeps its value to itself") {
  const outcome shown = info({"COFAB_WORKER=private", "COFAB_WORKERS=2"});
  check_output(shown, {"COFAB_WORKER is set, but is none of these"});
  CHECK(occurrences(shown.out, "COFAB_WORKERS is set") == 0);
  CHECK(occurrences(shown.out, "private") == 0);
}

TEST_CASE("info shows the RNR policy that an EFA device has taken") {
  check_output(
      info({with_efa, "COFAB_PROVIDER=efa", "COFAB_RNR_RETRY=0", "FI_EFA_MAX_TIMEOUT=5000"}),
      {"Chosen: efa on", "NIC retries: 0", "resend: provider, after 100us to 5ms",
       "The back-off follows"});
  check_output(info({with_efa, "COFAB_RNR_RESEND=cofab"}),
               {"Chosen: efa-direct on", "NIC retries: 3", "resend: cofab, after 100us to 10ms"});
  check_output(info({with_efa, "COFAB_SIM_EFA_FIXED_RETRY=1"}),
               {"Chosen: efa on", "NIC retries: for ever", "cannot be set"});
}

TEST_CASE("validate checks both fabrics, and fails if one is broken or there is none") {
  const outcome sound = validate({with_efa});
  check_output(sound, {"libfabric efa\n", "libfabric efa-direct\n", "All checks passed"});
  CHECK(occurrences(sound.out, "ok      a stalled receiver") == 2);

  const outcome broken = validate({with_efa, "COFAB_SIM_EFA_FAULT_AFTER=30"});
  CHECK(broken.status == 1);
  CHECK(occurrences(broken.out, "FAILED") != 0);

  const outcome absent = validate({"FI_PROVIDER=tcp"});
  CHECK(absent.status == 1);
  CHECK(occurrences(absent.err, "no EFA device") == 1);
}

TEST_CASE("info follows the settings") {
  const outcome ended = info({"COFAB_PROVIDER= SHM", "COFAB_SHARED_MEMORY=off"});
  INFO(ended.out, ended.err);
  CHECK(ended.status == 0);
  for (const char* part : {"Chosen: shm", "named by COFAB_PROVIDER", "through this provider"}) {
    CHECK(occurrences(ended.out, part) == 1);
  }
}

TEST_CASE("info fails on a bad setting, and names it") {
  for (const std::string name :
       {"COFAB_WORKERS", "COFAB_PROVIDER", "COFAB_INTERFACE", "COFAB_RNR_RETRY"}) {
    const outcome ended = info({name + "=pigeon"});
    INFO(ended.err);
    CHECK(ended.status == 1);
    CHECK(occurrences(ended.err, name) == 1);
    CHECK(occurrences(ended.err, "pigeon") == 1);
  }
}

}  // namespace
}  // namespace cofab::test
