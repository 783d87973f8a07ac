// The fuzz targets on seeded inputs. `scripts/fuzz` runs them under libFuzzer.

#include "fuzz/targets.hpp"
#include "support/data.hpp"

#include <doctest/doctest.h>

#include <ostream>

namespace cofab::fuzz {
namespace {

milestones reached_by(void (*target)(choices, milestones&), std::uint64_t inputs) {
  milestones reached;
  for (std::uint64_t seed = 0; seed < inputs; ++seed) {
    const test::buffer input = test::pattern(32 + seed % 8 * 32, seed);
    target(choices(input), reached);
  }
  return reached;
}

void check_reached(const milestones& reached, std::initializer_list<std::string> expected) {
  for (const std::string& each : expected) {
    CHECK_MESSAGE(reached.contains(each), each);
  }
}

TEST_CASE("engines and windows withstand bad frames") {
  const milestones reached = reached_by(frames, 400);
  check_reached(reached, {"a peer dropped", "an epoch closed"});
  const auto kinds_of_record = std::ranges::count_if(
      reached, [](const std::string& each) { return each.starts_with("record"); });
  CHECK(kinds_of_record >= 28);
}

TEST_CASE("no field is trusted while a communicator or a window is made") {
  milestones reached;
  CHECK(damage_each_field(reached) > 500);
  check_reached(reached, {"a peer dropped", "an epoch closed"});
}

TEST_CASE("a shared copy stops when its transfer is ended and announced again") {
  milestones reached;
  CHECK(reuse_a_transfer_during_its_copy(reached));
}

TEST_CASE("a rank withstands bad greetings, notes and rings") {
  check_reached(reached_by(handshake, 150),
                {"a link", "a frame", "memory", "handshake refused", "peer closed", "peer failed"});
}

TEST_CASE("start-up withstands bad packets") {
  check_reached(reached_by(bootstrap, 1000), {"answer 4", "answer 5", "answer 6", "an entry",
                                              "a refusal", "a message", "a stranger"});
}

}  // namespace
}  // namespace cofab::fuzz
