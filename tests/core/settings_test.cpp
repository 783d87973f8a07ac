// Settings from the environment and from `options`.

#include "support/checks.hpp"
#include "support/variable.hpp"

namespace cofab::test {
namespace {

options options_with(const char* name, const char* value) {
  const variable setting(name, value);
  return {};
}

void check_refused(const char* name, std::initializer_list<const char*> values) {
  for (const char* value : values) {
    INFO(std::string(name), "=", std::string(value));
    const variable setting(name, value);
    const auto failure = outcome_of([] { const runtime alone; });
    check_error(failure, errc::invalid_argument, -1, name);
    CHECK(contains(failure.message(), value));
  }
}

detail::outcome start_with(const options& settings) {
  return outcome_of([&] {
    runtime alone(settings);
    alone.block_on(check_exchange(alone.world(), 0));
  });
}

TEST_CASE("a program started bare is a job of one rank") {
  const runtime alone;
  CHECK(alone.world().rank() == 0);
  CHECK(alone.world().size() == 1);
}

TEST_CASE("settings are read as people type them") {
  for (const char* value : {"4", " 4 ", "+4", "04", "4\r\n"}) {
    CHECK(options_with("COFAB_WORKERS", value).workers == 4);
  }
  for (const char* value : {"0", "off", "No", " FALSE "}) {
    CHECK_FALSE(options_with("COFAB_SHARED_MEMORY", value).shared_memory);
  }
  for (const char* value : {"1", "ON", "yes", "True"}) {
    CHECK(options_with("COFAB_SHARED_MEMORY", value).shared_memory);
  }
  for (const char* value : {"90", "90s", "90 S", "1.5min", "9e1"}) {
    CHECK(options_with("COFAB_PEER_TIMEOUT", value).peer_timeout == 90s);
  }
  CHECK(options_with("COFAB_PEER_TIMEOUT", "500ms").peer_timeout == 500ms);
  CHECK(options_with("COFAB_PEER_TIMEOUT", "1e30h").peer_timeout > 24h * 365);
  CHECK_FALSE(options_with("COFAB_HANG_TIMEOUT", " None").hang_timeout);
  CHECK(start_with({.provider = " TCP ", .interface = " lo "}).message() == "");
}

TEST_CASE("an empty variable counts as unset") {
  CHECK(options_with("COFAB_WORKERS", "").workers == 1);
  CHECK(options_with("COFAB_SHARED_MEMORY", " ").shared_memory);
  CHECK(options_with("COFAB_PROVIDER", " ").provider.empty());
}

TEST_CASE("a bad variable is refused by name and value") {
  check_refused("COFAB_WORKERS", {"0", "-1", "two", "2x", "1.5", "1 2", "99999999999999999999"});
  check_refused("COFAB_SHARED_MEMORY", {"2", "maybe", "-1"});
  check_refused("COFAB_PEER_TIMEOUT", {"0", "-5s", "soon", "5 parsecs", "nan", "ms"});
  check_refused("COFAB_RNR_RETRY", {"8", "-1", "always"});
  check_refused("COFAB_RNR_RESEND", {"nic", "1"});
  check_refused("COFAB_RNR_BACKOFF_MIN", {"0", "short"});
  check_refused("COFAB_RNR_BACKOFF_MAX", {"-1ms"});
  check_refused("COFAB_RNR_DEADLINE", {"soon"});
  check_refused("COFAB_RNR_SEED", {"any"});
}

TEST_CASE("a member that is given hides its variable, even a bad one") {
  const variable setting("COFAB_WORKERS", "many");
  CHECK(start_with({.workers = 1}).message() == "");
}

TEST_CASE("a bad option is refused by name") {
  check_error(start_with({.workers = 0}), errc::invalid_argument, -1, "workers");
  check_error(start_with({.peer_timeout = 0s}), errc::invalid_argument, -1, "peer_timeout");
  check_error(start_with({.rnr = {.retry = 8}}), errc::invalid_argument, -1, "rnr.retry is 8");
  check_error(start_with({.rnr = {.retry = -1}}), errc::invalid_argument, -1, "rnr.retry");
  check_error(start_with({.rnr = {.backoff_min = 0s}}), errc::invalid_argument, -1, "backoff_min");
  check_error(start_with({.rnr = {.backoff_min = 2s, .backoff_max = 1s}}), errc::invalid_argument,
              -1, "backoff_max");
  check_error(start_with({.rnr = {.deadline = -1s}}), errc::invalid_argument, -1, "deadline");
}

TEST_CASE("the RNR settings are read, and one back-off bound makes way for the other") {
  CHECK(options{}.rnr.resend == rnr_resend::provider);
  CHECK_FALSE(options{}.rnr.deadline);
  CHECK(options_with("COFAB_RNR_RETRY", " 7").rnr.retry == 7);
  CHECK(options_with("COFAB_RNR_RESEND", " Cofab ").rnr.resend == rnr_resend::cofab);
  CHECK(options_with("COFAB_RNR_DEADLINE", "20 ms").rnr.deadline == 20ms);
  CHECK_FALSE(options_with("COFAB_RNR_DEADLINE", "None").rnr.deadline);
  CHECK_FALSE(options_with("COFAB_RNR_SEED", "random").rnr.seed);
  CHECK(options_with("COFAB_RNR_BACKOFF_MIN", "1s").rnr.backoff_max == 1s);
  CHECK(options_with("COFAB_RNR_BACKOFF_MAX", "10us").rnr.backoff_min == 10us);
}

TEST_CASE("without EFA, the policy in force is the deadline alone") {
  const runtime alone({.rnr = {.retry = 0, .deadline = 5s}});
  const rnr_policy policy = rnr_in_force(alone.world());
  CHECK(policy.transport == "shared memory");
  CHECK_FALSE(policy.retry);
  CHECK_FALSE(policy.resend);
  CHECK(policy.deadline == 5s);
  check_error(outcome_of([] { std::ignore = rnr_in_force(comm()); }), errc::invalid_argument, -1,
              "no runtime");
}

TEST_CASE("registered buffers may touch but not overlap, and may outlive their runtime") {
  static_assert(!std::is_constructible_v<registered_buffer, comm, buffer>);
  buffer memory(100);
  const std::span all(memory);
  registered_buffer last;
  const runtime alone;
  const auto add = [&](std::span<std::byte> part) {
    return outcome_of([&] { last = registered_buffer(alone.world(), part); });
  };
  registered_buffer middle(alone.world(), all.subspan(40, 20));
  for (const auto part : {all, all.first(41), all.last(41), all.subspan(45, 1)}) {
    check_error(add(part), errc::invalid_argument, -1, "overlaps");
  }
  for (const auto part : {all.first(40), all.last(40), all.subspan(45, 0)}) {
    CHECK(add(part).message() == "");
  }
  middle = {};
  CHECK(add(all).message() == "");
}

TEST_CASE("a missing provider or interface is refused at the start, with what there is") {
  const auto provider = start_with({.provider = "pigeon"});
  check_error(provider, errc::unsupported, -1, "pigeon");
  CHECK(contains(provider.message(), "on lo"));
  check_error(start_with({.interface = "nowhere0"}), errc::unsupported, -1, "nowhere0");
  CHECK(start_with({}).message() == "");
}

TEST_CASE("a launcher that cannot be joined is refused, so as not to run many jobs of one rank") {
  const variable setting("PMI_SIZE", "4");
  check_error(start_with({}), errc::unsupported, -1, "cofab run");
}

}  // namespace
}  // namespace cofab::test
