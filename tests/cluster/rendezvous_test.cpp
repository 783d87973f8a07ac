// Jobs that start from RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT.

#include "cluster/site.hpp"
#include "fabric/bootstrap/rendezvous/conversation.hpp"

#include <fmt/core.h>

#include <csignal>

namespace cofab::test {
namespace {

using fabric::rendezvous::conversation;
using fabric::rendezvous::message;
using fabric::rendezvous::stranger;

const words introduce{COFAB_RANK_PROGRAM, "introduce"};

/// All on the first host, which they cannot know beforehand.
command rank_of(const site& place, int rank, int size, const words& changes = {},
                const words& program = introduce) {
  return place.on(0, program, variables_of(rank, size) + changes);
}

void shell(const site& place, const std::string& script) {
  output_of(run_process(place.on(0, {"bash", "-ec", script})));
}

/// MASTER_PORT 29500 leads to this port.
void wait_for_port(const site& place, int connections = 0) {
  shell(place, fmt::format("until ss -Hltn | grep -q :62500 && "
                           "(( $(ss -Htn sport = :62500 | wc -l) >= {} )); do sleep 0.01; done",
                           connections));
}

TEST_CASE("ranks meet") {
  const site place;
  SUBCASE("although rank 0 starts last and its name resolves late, and again afterwards") {
    const words twice{COFAB_RANK_PROGRAM, "exchange", "exchange"};
    const words renamed{"MASTER_ADDR= Newborn\r\n"};
    process member(rank_of(place, 1, 2, renamed, twice));
    shell(place, "sleep 0.1");
    process master(rank_of(place, 0, 2, renamed, twice));
    wait_for_port(place);
    shell(place, "echo 10.77.0.10 newborn >> /etc/hosts");
    check_exchanged(output_of(member.wait()) + output_of(master.wait()), 2, 2, 2);
  }
  SUBCASE("with no port at all if the variables show one host") {
    for (const char* sign : {"LOCAL_WORLD_SIZE=2", "MASTER_ADDR=localhost", "MASTER_ADDR=[::1]"}) {
      process master(rank_of(place, 0, 2, {sign}));
      shell(place,
            "until ss -Hlx | grep -q cofab-rendezvous; do sleep 0.01; done; "
            "[[ -z $(ss -Hltn) ]]");
      CHECK(output_of(run_process(rank_of(place, 1, 2, {sign}))) == "rank 1 of 2, without PMIx\n");
      output_of(master.wait());
    }
  }
  SUBCASE("beside a job that holds MASTER_PORT") {
    const words other{"COFAB_RENDEZVOUS_PORT=29500"};
    process holder(rank_of(place, 0, 2, other));
    shell(place, "until ss -Hltn | grep -q :29500; do sleep 0.01; done");
    process master(rank_of(place, 0, 2));
    output_of(run_process(rank_of(place, 1, 2)));
    output_of(run_process(rank_of(place, 1, 2, other)));
    CHECK(master.wait().status + holder.wait().status == 0);
  }
  SUBCASE("in spite of strangers, and of a rank that is restarted") {
    process master(rank_of(place, 0, 3));
    wait_for_port(place);
    process first_try(rank_of(place, 1, 3));
    wait_for_port(place, 1);
    ::kill(-first_try.pid(), SIGKILL);
    first_try.wait();
    process idle(place.on(0, {"bash", "-ec", R"(
      for i in {1..300}; do exec {each}<>/dev/tcp/h0/62500; done
      printf cfrv >&$each
      printf 'GET / HTTP/1.1\r\nHost: somewhere.far.from.here\r\n\r\n' > /dev/tcp/h0/62500
      echo holding; sleep 100)"}));
    REQUIRE(idle.wait_for_out("holding"));
    check_refused(run_process(rank_of(place, 1, 3, {"COFAB_SECRET=a guess"})),
                  "has a different COFAB_SECRET");
    process second_try(rank_of(place, 1, 3));
    output_of(run_process(rank_of(place, 2, 3)));
    CHECK(master.wait().status + second_try.wait().status == 0);
  }
  SUBCASE("while rank 0 computes, or after it has left") {
    const words program{COFAB_RANK_PROGRAM, "compute", "miss-rank-0"};
    process master(rank_of(place, 0, 3, {}, program));
    process one(rank_of(place, 1, 3, {}, program));
    process two(rank_of(place, 2, 3, {}, program));
    REQUIRE(one.wait_for_out("met"));
    REQUIRE(master.wait_for_out("computing"));
    shell(place, "until grep -qs ') T ' /proc/[0-9]*/stat; do sleep 0.01; done");
    ::kill(-master.pid(), SIGCONT);
    output_of(master.wait());
    CHECK(occurrences(output_of(one.wait()) + output_of(two.wait()), "rank 0 has left the job") ==
          2);
  }
}

TEST_CASE("a job that cannot start says why on every rank") {
  const site place;
  SUBCASE("ranks are missing") {
    process master(rank_of(place, 0, 6));
    process patient(rank_of(place, 2, 6));
    wait_for_port(place, 1);
    process hasty(rank_of(place, 5, 6, {"COFAB_START_TIMEOUT=1s"}));
    for (process* each : {&master, &patient, &hasty}) {
      check_refused(each->wait(), "ranks 1, 3-4 did not join");
    }
  }
  SUBCASE("rank 0 is missing") {
    check_refused(run_process(rank_of(place, 1, 2, {"COFAB_PEER_TIMEOUT=5ms"})),
                  "rank 0 did not answer within 0.05 s (COFAB_START_TIMEOUT) at h0:62500");
    check_refused(run_process(rank_of(place, 1, 2, {"COFAB_START_TIMEOUT=50ms", "MASTER_ADDR=h9"})),
                  "resolving MASTER_ADDR");
  }
  SUBCASE("they disagree") {
    const auto check_conflict = [&](const command& odd_one, std::string_view complaint) {
      process master(rank_of(place, 0, 3));
      process member(rank_of(place, 1, 3));
      wait_for_port(place, 1);
      check_refused(run_process(rank_of(place, 0, 3)), "Address already in use");
      check_refused(run_process(odd_one), complaint);
      check_refused(member.wait(), complaint);
      check_refused(master.wait(), complaint);
    };
    check_conflict(rank_of(place, 1, 3), "two processes have RANK 1");
    check_conflict(rank_of(place, 3, 4), "rank 3 has WORLD_SIZE 4, but rank 0 has 3");
  }
  SUBCASE("one has a bad setting") {
    process master(rank_of(place, 0, 2));
    check_refused(run_process(rank_of(place, 1, 2, {"COFAB_PROVIDER=pigeon"})), "pigeon");
    check_refused(master.wait(), "rank 1 could not start");
  }
  SUBCASE("a variable is missing or bad") {
    for (const std::string name :
         {"COFAB_SECRET", "RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}) {
      check_refused(run_process(rank_of(place, 1, 2, {name + "="})), name + " is not set");
    }
    for (const std::string name : {"RANK", "WORLD_SIZE", "MASTER_PORT"}) {
      check_refused(run_process(rank_of(place, 1, 2, {name + "=70000"})), name + " is \"70000\"");
    }
    check_refused(run_process(rank_of(place, 1, 2, {"MASTER_ADDR=h0:29500"})), "with no port");
    output_of(run_process(rank_of(place, 0, 1, {"COFAB_SECRET=", "MASTER_ADDR="})));
  }
}

TEST_CASE("a message is good once, unchanged, on its own connection, and hides the secret") {
  const fabric::secret key(shared_secret);
  conversation member(key, conversation::side::member, 2);
  conversation master(key, conversation::side::master, 2);
  member.feed(master.opening());
  CHECK_FALSE(member.next());
  const std::string sent =
      member.opening() + member.seal({message::kind::share, 1, 2, 9, {"here"}});
  CHECK_FALSE(contains(sent + master.opening(), shared_secret));

  for (std::size_t at = 0; at < sent.size(); ++at) {
    std::string changed = sent + std::string(2000, '\0');
    changed[at] = static_cast<char>(changed[at] ^ 1);
    conversation copy = master;
    copy.feed(changed);
    CHECK_THROWS_AS(copy.next(), stranger);
  }
  conversation another(key, conversation::side::master, 2);
  another.feed(sent);
  CHECK_THROWS_AS(another.next(), stranger);

  for (const char letter : sent) {
    CHECK_FALSE(master.next());
    master.feed({&letter, 1});
  }
  CHECK(master.next().value().texts == words{"here"});
  master.feed(sent.substr(member.opening().size()));
  CHECK_THROWS_AS(master.next(), stranger);
}

}  // namespace
}  // namespace cofab::test
