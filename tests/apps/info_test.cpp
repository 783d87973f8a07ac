#include "support/process.hpp"

#include <doctest/doctest.h>

namespace cofab::test {
namespace {

outcome info(const std::vector<std::string>& environment) {
  return run_process({.arguments = {COFAB_COMMAND, "info"}, .environment = environment});
}

TEST_CASE("info lists the settings and the providers, and explains its choice") {
  const outcome ended = info({"COFAB_PEER_TIMEOUT=2min"});
  INFO(ended.out, ended.err);
  CHECK(ended.status == 0);
  for (const char* part : {"120s", "COFAB_PROVIDER is not set", "Providers of libfabric", "tcp",
                           "the best one found", "through shared memory"}) {
    CHECK(occurrences(ended.out, part) != 0);
  }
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
  for (const std::string name : {"COFAB_WORKERS", "COFAB_PROVIDER", "COFAB_INTERFACE"}) {
    const outcome ended = info({name + "=pigeon"});
    INFO(ended.err);
    CHECK(ended.status == 1);
    CHECK(occurrences(ended.err, name) == 1);
    CHECK(occurrences(ended.err, "pigeon") == 1);
  }
}

}  // namespace
}  // namespace cofab::test
