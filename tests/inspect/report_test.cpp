#include "core/inspect/endpoint.hpp"
#include "fabric/posix.hpp"
#include "inspect/support.hpp"

#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include <csignal>
#include <list>
#include <thread>

namespace cofab::test::patients {
namespace {

using nlohmann::json;

const launcher::strings watched{"--hang-timeout", "0.1"};

/// What the launcher says of a program that hangs. Its option outranks the environment.
std::string verdict_on(const std::string& name, int ranks = 2) {
  const outcome ended = run_process(launch(name, ranks, watched, {"COFAB_INSPECT=0"}));
  INFO(ended.err);
  REQUIRE(ended.status == 124);
  CHECK(ended.err.ends_with("cofab: ended the job, as no rank had made progress for 0.1 s\n"));
  return ended.err;
}

TEST_CASE("both receive first") {
  const std::string report = verdict_on("both_receive_first");
  check_says(report, "{receives first}: recv from rank 1 with tag 7 (4 bytes)");
  check_says(report,
             "wait-for cycle: rank 0 waits for rank 1 in recv at {receives first}; "
             "rank 1 waits for rank 0 in recv at {receives first}");
}

TEST_CASE("a wrong tag") {
  const std::string report = verdict_on("wrong_tag");
  check_says(report, "unclaimed: 1 message from rank 0 with tag 7 (4 bytes)");
  check_says(report,
             "rank 1 waits for tag 8 from rank 0 at {wrong tag}; tag 7 from rank 0 is unclaimed");
}

TEST_CASE("a rank skips a collective") {
  const std::string report = verdict_on("skipped_collective", 5);
  check_says(report,
             "{collective}: allreduce on communicator 4.1 (collective 1), waiting for rank 3");
  check_says(report, "communicator 4.1 of ranks 0-4 was made at {split}");
  check_says(report,
             "ranks 0-2, 4 wait in allreduce on communicator 4.1 at {collective} (collective 1); "
             "rank 3 has not started it, and is in broadcast at {after the collective}");
  CHECK_FALSE(contains(report, "recv"));
}

TEST_CASE("a missing post") {
  const std::string report = verdict_on("missing_post");
  check_says(report, "{start}: access epoch on window 0.1 for rank 1, no post from rank 1");
  check_says(
      report,
      "rank 0 waits in complete on window 0.1 at {complete}, in the epoch opened at {start}; "
      "rank 1 has not posted, and is in barrier at {instead of a post}");
}

TEST_CASE("locks taken in opposite order") {
  const std::string report = verdict_on("opposite_locks");
  check_says(report, "its lock on window 0.1 is held by rank 0, and wanted by rank 1");
  check_says(report,
             "rank 0 waits for the lock of rank 1 on window 0.1 at {second lock}; "
             "rank 1 took it at {first lock}, and is in lock at {second lock}");
  check_says(report,
             "wait-for cycle: rank 0 waits for rank 1 in lock at {second lock}; "
             "rank 1 waits for rank 0 in lock at {second lock}");
}

TEST_CASE("a missing complete") {
  check_says(verdict_on("missing_complete"),
             "rank 0 waits in wait on window 0.1 at {wait}, *; "
             "rank 1 has not completed, and is in fence at {instead of a complete}");
}

TEST_CASE("a rank that cannot leave hangs too, and so does one that sleeps for ever") {
  const std::string report = verdict_on("stuck_at_exit");
  check_says(report, "rank 0 (process *): waiting to leave");
  check_says(report,
             "{buffered}: bsend to rank 1 with tag 7 (300000 bytes), waiting for a receive");
  check_says(report, "{self}: sleep_for");
  check_says(report, "rank 1 waits for itself in ssend at {self}");
}

TEST_CASE("a near miss is found among more tags than are shown") {
  const std::string report = verdict_on("one_of_many_astray");
  check_says(report, "20 times recv from rank 0 with tags 0, 1, *, 6, 7 and more (80 bytes)");
  check_says(report, "at {many tags}; tag 15 from rank 0 is unclaimed at rank 0");
}

TEST_CASE("closing a window shows no epoch") {
  const std::string report = verdict_on("lonely_close");
  check_says(report, "{close}: *close* on window 0.1");
  CHECK_FALSE(contains(report, "fence"));
}

TEST_CASE("an idle thread hides no wait for a spawned task") {
  check_says(verdict_on("child_beside_thread"), "wait for a spawned task");
}

TEST_CASE("an idle thread does not keep a rank from printing its part") {
  process job(launch("event_beside_thread", 1, {}, {"COFAB_HANG_TIMEOUT=100ms"}));
  REQUIRE(job.wait_for_err("wait for an event"));
  check_says(job.so_far().err, "rank 0 (process *): idle");
}

TEST_CASE("a job that something can still wake has not hung") {
  std::list<std::pair<std::string, process>> jobs;
  for (const char* name : {"on_timer", "computing", "on_foreign_awaitable", "on_event_of_thread",
                           "outside", "in_other_thread", "in_asio"}) {
    jobs.emplace_back(name, launch(name, 2, watched));
  }
  for (auto& job : jobs) {
    INFO(job.first);
    require_success(job.second.wait());
  }
}

TEST_CASE("with the setting, each rank prints its own part once, and goes on waiting") {
  process job(launch("wrong_tag", 2, {}, {"COFAB_HANG_TIMEOUT= 100MS\r"}));
  // Each may also have printed while the other was starting.
  const std::string last_arrival = "unclaimed: 1 message from rank 0 for collective 1";
  REQUIRE(job.wait_for_err("cofab: rank 0 has made no progress for 100 ms"));
  REQUIRE(job.wait_for_err(last_arrival));
  std::this_thread::sleep_for(250ms);
  job.signal(SIGTERM);
  const outcome ended = job.wait();
  CHECK(ended.status == 128 + SIGTERM);
  CHECK(occurrences(ended.err, last_arrival) == 1);
  check_says(ended.err, "rank 1 waits for tag 8 from rank 0 at {wrong tag}; tag 7 from rank 0");
  CHECK_FALSE(contains(ended.err, "not on this host"));
}

/// Asks until the ranks have had time to get where `wanted` shows them.
outcome inspect_until(pid_t process, const std::string& wanted, bool as_json = false) {
  command what{{COFAB_COMMAND, "inspect", "--wait", "0.2", std::to_string(process)}};
  if (as_json) {
    what.arguments.emplace_back("--json");
  }
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  outcome ended = run_process(what);
  while (!contains(ended.out, wanted) && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(50ms);
    ended = run_process(what);
  }
  REQUIRE_MESSAGE(contains(ended.out, wanted), ended.out << ended.err);
  require_success(ended);
  return ended;
}

TEST_CASE("cofab inspect shows ranks that sleep, compute or are stopped") {
  process job(launch("mixed", 5));
  REQUIRE(job.wait_for_out("is process", 5));
  const std::string report = inspect_until(job.pid(), "ranks 0, 3-4 wait in recv").out;
  check_says(report, "{waits for the busy one}: recv from rank 1 with tag 7");
  check_says(report, "rank 2 (process *): stopped");
  check_says(report, "wait in recv at {waits for the busy one} for rank 1, which is computing");

  const std::string& said = job.so_far().out;
  const pid_t busy = std::stoi(said.substr(said.find("rank 1 is process ") + 18));
  const json ranks = json::parse(inspect_until(busy, "ranks 0, 3-4 wait", true).out).at("ranks");
  REQUIRE(ranks.size() == 5);
  CHECK(ranks[1]["process"] == busy);
  CHECK(ranks[2]["doing"] == "stopped");
  CHECK(ranks[0]["doing"] == "waiting");
  CHECK(ranks[0]["operations"][0]["where"]["line"] == line_of("waits for the busy one"));
  CHECK(ranks[0]["operations"][0]["age"] >= 0.1);
  CHECK(ranks[0]["counts"]["messages_received"] == 3);
  CHECK(ranks[0]["counts"]["sleeps"] > 0);

  CHECK(inspect_process(job.pid(), 1ms).ranks.at(2).doing == activity::stopped);
}

TEST_CASE("a file's name stays text") {
  const process job({{COFAB_PATIENTS, "odd_name"}});
  check_says(inspect_until(job.pid(), "recv").out, R"(a "b"\c\x09d.cpp:5: recv from rank 0)");
  const json report = json::parse(inspect_until(job.pid(), "recv", true).out);
  CHECK(report["ranks"][0]["operations"][0]["where"]["file"] == "a \"b\"\\c\td.cpp");

  job_report made = make_report({}, 1);
  made.ranks[0].operations.emplace_back().where = {"caf\xe9.cpp", 1};
  CHECK(json::parse(to_json(made))["ranks"][0]["operations"][0]["where"]["file"] ==
        "caf\uFFFD.cpp");
}

TEST_CASE("cofab inspect finds the only job by itself, and offers a choice of several") {
  // In a network namespace of its own, it sees no job but these.
  const launcher::strings isolated{"unshare", "--map-root-user", "--net"};
  command what{isolated};
  what.arguments.emplace_back("true");
  if (run_process(what).status != 0) {
    MESSAGE("skipped: this system allows no network namespace");
    return;
  }
  what.arguments.back() = "sh";
  what.arguments.insert(what.arguments.end(), {"-c", R"sh(
    "$1" inspect
    "$2" odd_name & first=$!
    until "$1" inspect 2>/dev/null | grep recv; do sleep 0.05; done
    COFAB_INSPECT=off COFAB_HANG_TIMEOUT=0.1 "$2" odd_name 2>"$3" & silent=$!
    until grep -q recv "$3"; do sleep 0.05; done
    "$1" inspect $silent
    "$2" odd_name & second=$!
    until "$1" inspect 2>&1 | grep -A2 'Choose one'; do sleep 0.05; done
    kill $first $silent $second)sh",
                                               "sh", COFAB_COMMAND, COFAB_PATIENTS});
  const launcher::scratch folder;
  what.arguments.push_back(folder.file("errors", ""));
  const outcome ended = run_process(what);
  CHECK(ended.status == 0);
  check_says(ended.err, "cofab: no job of yours is running on this host");
  check_says(ended.err, "is no rank or launcher of a job of yours");
  check_says(ended.out, "cofab: 2 jobs are running");
  CHECK(occurrences(ended.out, "# cofab_patients, 1 rank\n") == 2);
}

TEST_CASE("a rank tells another user nothing" * doctest::skip(::geteuid() != 0)) {
  const process job({{COFAB_PATIENTS, "odd_name"}});
  inspect_until(job.pid(), "recv");
  const std::string name = detail::find_jobs_of(job.pid()).at(0).at(0).name();
  const auto bytes_told_to = [&](uid_t user) {
    const pid_t child = ::fork();
    if (child == 0) {
      char first = 0;
      const fabric::unique_fd socket =
          ::setuid(user) == 0 ? fabric::connect_locally(name, SOCK_STREAM) : fabric::unique_fd();
      ::_exit(socket ? static_cast<int>(::read(socket.get(), &first, 1)) : 9);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    return WEXITSTATUS(status);
  };
  CHECK(bytes_told_to(0) == 1);
  CHECK(bytes_told_to(65534) == 0);
}

TEST_CASE("bad arguments are refused") {
  for (const char* time : {"0", "-1", "nan", "5x"}) {
    const outcome ended = run_process(launch("wrong_tag", 2, {"--hang-timeout", time}));
    CHECK(ended.status == 2);
    check_says(ended.err, "--hang-timeout: expected a number");
  }
  CHECK(run_process({{COFAB_COMMAND, "inspect", "me"}}).status == 2);
  check_error(outcome_of([] { const runtime refused({.hang_timeout = 0s}); }),
              errc::invalid_argument, -1, "hang_timeout");
  check_error(outcome_of([] { static_cast<void>(counters_of(comm())); }), errc::invalid_argument,
              -1, "counters_of");
  check_error(outcome_of([] { static_cast<void>(make_report({rank_state()}, 0)); }),
              errc::invalid_argument, -1, "no rank 0");
}

rank_state receiving(int rank, int from, std::uint64_t label = 7) {
  rank_state state;
  state.rank = rank;
  state.answered = true;
  state.doing = activity::waiting;
  pending_operation& op = state.operations.emplace_back();
  op.name = "recv";
  op.where = {"ring.cpp", 9};
  op.age = std::chrono::seconds(2 + rank);
  op.communicator = "world";
  op.peer = from;
  op.tags = {label};
  op.waits_for = {from};
  return state;
}

TEST_CASE("a ring of a thousand ranks takes a few lines") {
  std::vector<rank_state> ring;
  ring.reserve(1000);
  for (int rank = 0; rank < 1000; ++rank) {
    ring.push_back(receiving(rank, (rank + 999) % 1000));
  }
  const job_report report = make_report(ring, 1001);
  REQUIRE(report.findings.size() == 1);
  CHECK(report.findings[0].ranks.size() == 1000);
  const std::string text = to_string(report);
  check_says(text, "ranks 1-999 (each as r): waiting");
  CHECK(contains(text, "  ring.cpp:9: recv from rank r-1 with tag 7 [3.0 s]\n"));
  check_says(text, "rank 1000: not on this host");
  CHECK(occurrences(text, "\n") == 7);
  CHECK(make_report(ring, 1001, 3s).findings.empty());
}

TEST_CASE("each cycle is named once, and a chain into one is no part of it") {
  const job_report report = make_report({receiving(0, 1), receiving(1, 2), receiving(2, 1),
                                         receiving(3, 4), receiving(4, 3), receiving(5, 7)},
                                        6);
  REQUIRE(report.findings.size() == 2);
  CHECK(report.findings[0].ranks == std::vector{1, 2});
  CHECK(report.findings[1].ranks == std::vector{3, 4});
  check_says(to_string(report), "recv from outside peer 2");
}

TEST_CASE("a near miss differs in one respect") {
  const auto findings_with = [](int holder, const unclaimed_message& waiting) {
    std::vector<rank_state> ranks{receiving(0, 1), receiving(2, 1, 9)};
    ranks[holder == 0 ? 0 : 1].unclaimed = {waiting};
    std::string text;
    for (const finding& each : make_report(ranks, 3).findings) {
      text += each.ranks == std::vector{0} ? each.text.substr(each.text.find("; ") + 2) : "";
    }
    return text;
  };
  CHECK(findings_with(0, {2, "world", {7}}) == "tag 7 from rank 2 is unclaimed");
  CHECK(findings_with(0, {1, "communicator 0.1", {7}}) ==
        "tag 7 from rank 1 is unclaimed on communicator 0.1");
  CHECK(findings_with(2, {1, "world", {7}}) == "tag 7 from rank 1 is unclaimed at rank 2");
  CHECK(findings_with(0, {1, "world", {5, 6}}) == "tags 5, 6 from rank 1 are unclaimed");
  CHECK(findings_with(0, {2, "world", {6, 7}}) == "tag 7 from rank 2 is unclaimed");
  CHECK(findings_with(0, {2, "world", {8}}).empty());
  CHECK(findings_with(0, {1, "world", {8}, true}).empty());
}

TEST_CASE("a transfer names a busy peer, but is part of no cycle") {
  std::vector<rank_state> ranks{receiving(0, 1), receiving(1, 0)};
  ranks[0].operations[0].name = "get";
  ranks[0].operations[0].cause = awaited::transfer;
  CHECK(make_report(ranks, 2).findings.empty());
  ranks[1].doing = activity::computing;
  check_says(to_string(make_report(ranks, 2)),
             "rank 0 waits in get at ring.cpp:9 for rank 1, which is computing");
  CHECK(make_report(ranks, 2, 3s).findings.empty());
}

task<> count_a_burst(comm world) {
  constexpr std::uint64_t small_ones = 500;
  std::vector<char> large(1 << 20);
  if (world.rank() == 0) {
    for (std::uint64_t number = 0; number < small_ones; ++number) {
      co_await world.bsend(1, data_tag, number);
    }
    co_await world.send(1, signal_tag, large);
  } else {
    co_await world.recv(0, signal_tag, large);
    std::uint64_t number = 0;
    for (int taken = 0; taken < 3; ++taken) {
      co_await world.recv(0, data_tag, number);
    }
    const rank_state state = inspect_rank(world);
    REQUIRE(state.unclaimed.size() == 1);
    CHECK(state.unclaimed[0].count == small_ones - 3);
    CHECK(state.unclaimed[0].bytes == (small_ones - 3) * 8);
    co_await world.recv(0, data_tag, number);
    CHECK(number == 3);
  }
  const counters seen = counters_of(world);
  const bool sender = world.rank() == 0;
  CHECK((sender ? seen.messages_sent : seen.messages_received) == small_ones + 1);
  CHECK((sender ? seen.bytes_sent : seen.bytes_received) == small_ones * 8 + large.size());
  CHECK((sender ? seen.messages_received : seen.messages_sent) == 0);
  CHECK(seen.frames_sent > 0);
  CHECK(seen.frames_received > 0);
  CHECK((sender ? seen.unexpected_messages == 0 : seen.unexpected_messages >= small_ones));
  announce(sender ? "sent" : "received");
  co_await serve_until(sender ? "received" : "sent");
}

/// So many that the answer does not fit a socket's buffer.
task<> wait_on_many_communicators(comm world) {
  std::vector<comm> copies;
  std::vector<recv_message_op> receives;
  const comm alone = co_await world.split(world.rank(), 0);
  while (copies.size() < 1000) {
    copies.push_back(co_await alone.dup());
    for (const int label : {1, 2, 1}) {
      receives.push_back(copies.back().recv(0, tag{label}));
    }
  }
  event never;
  co_await when_any(when_all(receives), never.wait(), world.recv(0, signal_tag));
}

task<> look_at_the_other(comm world) {
  static_cast<void>(co_await world.split(world.rank(), 0));
  job_report report;
  while (report.ranks.empty() || report.ranks[1].operations.size() < 1002) {
    co_await sleep_for(20ms);
    report = co_await inspect_job(world, 30s);
  }
  CHECK(report.ranks[0].doing == activity::running);
  const std::vector<pending_operation>& waits = report.ranks[1].operations;
  CHECK(waits.front().count == 3);
  CHECK(waits.front().tags == std::vector<std::uint64_t>{1, 2});
  CHECK(waits.front().peer == 1);
  CHECK(waits.back().name == "wait for an event");
  CHECK(waits.back().where.file == __FILE__);
  check_says(to_string(report), "  and 978 more");
  co_await world.send(1, signal_tag, nothing);
}

task<> look_after_a_pause(comm world, std::chrono::nanoseconds& age) {
  co_await sleep_for(30ms);
  age = inspect_rank(world).operations.at(0).age;
}

JOB_TEST("a program can ask") {
  SUBCASE("for its counters") { co_await count_a_burst(world); }
  SUBCASE("for the report on its job") {
    task<> part = world.rank() == 0 ? look_at_the_other(world) : wait_on_many_communicators(world);
    co_await part;
  }
  SUBCASE("and an age leaves out the computation that came before") {
    std::this_thread::sleep_for(100ms);
    const auto start = std::chrono::steady_clock::now();
    std::chrono::nanoseconds age{};
    co_await when_any(world.recv(world.rank(), data_tag), look_after_a_pause(world, age));
    CHECK(age <= std::chrono::steady_clock::now() - start + 50ms);
  }
}

TEST_CASE("a plain thread can ask, and steals are counted") {
  runtime job({.workers = 2});
  std::atomic<bool> stolen = false;
  const auto set = [&]() -> task<> {  // NOLINT(cppcoreguidelines-avoid-capturing-lambda-coroutines)
    stolen = true;
    co_return;
  };
  job.block_on(when_all(compute_until(stolen), set()));
  CHECK(counters_of(job.world()).steals > 0);
  CHECK(inspect_rank(job.world()).process == ::getpid());
}

}  // namespace
}  // namespace cofab::test::patients
