// What a rank keeps resident, shared pages and libraries included.

#include "cluster/site.hpp"

namespace cofab::test {
namespace {

std::string weigh(const char* scenario, const char* ranks) {
  return output_of(run_process(
      {.arguments = {COFAB_COMMAND, "run", "-n", ranks, COFAB_RANK_PROGRAM, scenario}}));
}

void check_all_to_all() {
  const double kibibytes = figure_after("KiB", weigh("weigh-all-to-all", "64"));
  MESSAGE("the largest rank has ", kibibytes, " KiB");
  CHECK(kibibytes < 32 * 1024);
}

TEST_CASE("a rank in an all-to-all of 64 stays under 32 MiB") { check_all_to_all(); }
TEST_CASE("so it does on libfabric, which is slow to load 64 times" * slow()) {
  check_all_to_all();
}

TEST_CASE("a peer that is never contacted costs nothing") {
  const std::string few = weigh("weigh-pairs", "2");
  const std::string many = weigh("weigh-pairs", "64");
  MESSAGE("2 ranks: ", few, "64 ranks: ", many);
  CHECK(figure_after("sockets", many) == figure_after("sockets", few));
  CHECK(figure_after("KiB", many) < figure_after("KiB", few) + 64);
}

}  // namespace
}  // namespace cofab::test
