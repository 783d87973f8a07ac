#include "support/checks.hpp"

namespace cofab::test {
namespace {

TEST_CASE("the ping-pong demo prints a line for each size") {
  const outcome ended = run_process(
      {.arguments = {COFAB_COMMAND, "run", "-n", "3", COFAB_PING_PONG, "--max-size", "128KiB"}});
  INFO(ended.out, ended.err);
  CHECK(ended.status == 0);
  CHECK(contains(ended.out, "over " + expected_transport() + '\n'));
  CHECK(contains(ended.out, " 128 KiB "));
  CHECK(occurrences(ended.out, "MB/s") == 19);
}

TEST_CASE("started bare, the ping-pong demo says how to launch it") {
  const outcome ended = run_process({.arguments = {COFAB_PING_PONG}});
  CHECK(ended.status == 2);
  CHECK(contains(ended.err, "cofab run -n 2"));
}

}  // namespace
}  // namespace cofab::test
