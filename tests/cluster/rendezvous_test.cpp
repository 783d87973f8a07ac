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
  SUBCASE("at a port if LOCAL_WORLD_SIZE shows more hosts, although rank 0 names loopback") {
    process master(rank_of(place, 0, 2, {"LOCAL_WORLD_SIZE=1", "MASTER_ADDR=localhost"}));
    output_of(run_process(place.on(1, introduce, variables_of(1, 2))));
    output_of(master.wait());
  }
  SUBCASE("beside a job on the same host whose MASTER_PORT is 4000 higher") {
    const words ours{"MASTER_ADDR=localhost"};
    const words theirs = ours + words{"MASTER_PORT=33500"};
    process neighbour(rank_of(place, 0, 2, theirs));
    shell(place, "until ss -Hlx | grep -q cofab-rendezvous; do sleep 0.01; done");
    process master(rank_of(place, 0, 2, ours));
    output_of(run_process(rank_of(place, 1, 2, ours)));
    output_of(master.wait());
    output_of(run_process(rank_of(place, 1, 2, theirs)));
    output_of(neighbour.wait());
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
    for (const char* other_job :
         {"COFAB_SECRET=a guess", "MASTER_PORT=33500", "TORCHELASTIC_RUN_ID=another"}) {
      check_refused(run_process(rank_of(place, 1, 3, {other_job})), "has a different COFAB_SECRET");
    }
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
  SUBCASE("rank 0 names loopback") {
    check_refused(
        run_process(rank_of(place, 0, 2, {"COFAB_START_TIMEOUT=50ms", "MASTER_ADDR=localhost"})),
        "MASTER_ADDR is a loopback address");
  }
  SUBCASE("rank 0 is missing") {
    check_refused(run_process(rank_of(place, 1, 2, {"COFAB_PEER_TIMEOUT=5ms"})),
                  "rank 0 did not answer within 0.05 s (COFAB_START_TIMEOUT) at h0:62500");
    const outcome nameless =
        run_process(rank_of(place, 1, 2, {"COFAB_START_TIMEOUT=50ms", "MASTER_ADDR=h9"}));
    check_refused(nameless, "resolving MASTER_ADDR");
    CHECK_FALSE(contains(nameless.err, "invalid argument"));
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
    check_refused(run_process(rank_of(place, 1, 2, {"RANK=", "COFAB_SECRET="})), "RANK is not set");
    check_refused(run_process(rank_of(place, 1, 2, {"MASTER_ADDR=h0:29500"})), "with no port");
    output_of(run_process(rank_of(place, 0, 1, {"COFAB_SECRET=", "MASTER_ADDR="})));
  }
}

TEST_CASE("a process that only inherits the variables can be a job of one") {
  const site place;
  const words worker = variables_of(1, 2) + words{"TORCHELASTIC_RUN_ID=none", "COFAB_SECRET="};
  const words one_under_mpirun = variables_of(0, 1) + words{"OMPI_COMM_WORLD_SIZE=4"};
  for (const words& environment :
       {words{"RANK=1", "WORLD_SIZE=2"}, words{"RANK=1", "WORLD_SIZE=large"},
        worker + words{"COFAB_STANDALONE=1"}, one_under_mpirun + words{"COFAB_STANDALONE=1"},
        one_under_mpirun + words{"TORCHELASTIC_RUN_ID=none"}}) {
    CHECK(output_of(run_process(place.on(0, introduce, environment))) ==
          "rank 0 of 1, without PMIx\n");
  }
  for (const words& environment : {worker, one_under_mpirun}) {
    check_refused(run_process(place.on(0, introduce, environment)), "set COFAB_STANDALONE=1");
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
