// How a job ends: failures, signals, and processes left behind.

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "../../apps/cofab/blame.hpp"
#include "apps/launcher_support.hpp"

namespace cofab::test::launcher {
namespace {

constexpr std::chrono::seconds generous{30};

/// Four processes that ignore SIGTERM: the rank, a child, an orphan, and one in its own session.
const std::string stubborn_family =
    "trap '' TERM; sleep 600 & echo pid $!; (sleep 600 & echo pid $!);"
    "setsid sh -c 'echo pid $$; exec sleep 600' & echo pid $$; wait";

class terminal {
 public:
  terminal() : keyboard_(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) {
    REQUIRE(::unlockpt(keyboard_) == 0);
  }
  ~terminal() { ::close(keyboard_); }
  terminal(const terminal&) = delete;
  terminal& operator=(const terminal&) = delete;

  [[nodiscard]] command attach(command what) const {
    what.terminal = ::ptsname(keyboard_);
    return what;
  }

  void type(std::string_view keys) const {
    REQUIRE(::write(keyboard_, keys.data(), keys.size()) == std::ssize(keys));
  }

 private:
  int keyboard_;
};

}  // namespace

TEST_SUITE_BEGIN("launcher");

TEST_CASE("a failed rank ends the job, is named, and gives its status") {
  const outcome exited = run_process(job(2, by_rank("exec sleep 600", "exit 3"), endless_grace));
  CHECK(exited.status == 3);
  CHECK(exited.err == "cofab: rank 1 exited with status 3\n");

  const outcome killed = run_process(job(2, by_rank("exec sleep 600", "kill $$"), endless_grace));
  CHECK(killed.status == 128 + SIGTERM);
  CHECK(killed.err.starts_with("cofab: rank 1 was killed by signal 15 ("));
  CHECK(occurrences(killed.err, "\n") == 1);
}

TEST_CASE("a rank that succeeds early does not end the job") {
  const scratch files;
  const std::string pid_file = "'" + files.file("pid", "") + "'";
  const auto gate = files.make_gate();
  const std::string outlive = "tail -s 0.01 --pid=$(cat " + pid_file + ") -f /dev/null; echo done";
  const outcome result =
      run_process(job(2, by_rank("echo $$ >" + pid_file + ';' + gate.open, gate.wait + outlive)));
  CHECK(result.status == 0);
  CHECK(result.out == "done\n");
}

TEST_CASE("ranks that the launcher ends are not blamed") {
  const scratch files;
  const auto gate = files.make_gate();
  const std::string stay = gate.open + idle;
  for (const std::string on_term : {"trap 'exit 9' TERM;", "trap '' TERM;"}) {
    const outcome result =
        run_process(job(2, by_rank(on_term + stay, gate.wait + "exit 3"), {"--grace", "0.2"}));
    CHECK(result.status == 3);
    CHECK(occurrences(result.err, "cofab: rank") == 1);
    CHECK(occurrences(result.err, "cofab: rank 1 exited with status 3\n") == 1);
  }
}

TEST_CASE("blame goes to the failed rank that departed first") {
  cofab::command::blame blame;
  const auto early = cofab::command::clock::now();
  const auto culprit = [&](auto now) { return blame.culprit(now) ? blame.culprit(now)->rank : -1; };
  const int failed = W_EXITCODE(1, 0);
  CHECK(culprit(early) == -1);

  SUBCASE("even if it is reaped later") {
    blame.accuse({0, failed}, {1, 0});
    CHECK(culprit(early) == -1);
    blame.accuse({2, failed}, {2, 1, 0});
    CHECK(culprit(early) == -1);
    blame.accuse({1, failed}, {2, 1, 0});
    CHECK(culprit(early) == 1);
  }
  SUBCASE("but not to one that succeeds") {
    blame.accuse({0, failed}, {1, 0, 2});
    blame.acquit(1);
    CHECK(culprit(early) == 0);
  }
  SUBCASE("nor to one that keeps running") {
    blame.accuse({0, failed}, {1, 0});
    CHECK(culprit(blame.deadline()) == 0);
  }
  SUBCASE("and a first failure outside the library stands") {
    blame.accuse({1, failed}, {2});
    blame.accuse({0, failed}, {2, 0});
    CHECK(culprit(early) == 1);
  }
}

TEST_CASE("each rank gets each signal once, and may handle it and succeed") {
  bool whole_group = false;
  SUBCASE("sent to the launcher") {}
  SUBCASE("sent to its process group") { whole_group = true; }
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1}) {
    CAPTURE(signal);
    const std::string traps = "ulimit -c 0; trap 'echo got' " + std::to_string(signal) +
                              "; trap 'exit 0' USR2; echo ready;";
    process running(job(2, traps + idle, endless_grace));
    REQUIRE(running.wait_for_out("ready", 2));
    ::kill(whole_group ? -running.pid() : running.pid(), signal);
    REQUIRE(running.wait_for_out("got", 2));
    running.signal(SIGUSR2);
    const outcome result = running.wait();
    CHECK(result.status == 0);
    CHECK(occurrences(result.out, "got") == 2);
  }
}

TEST_CASE("a terminal gives rank 0 its input, and every rank one Ctrl-C") {
  const terminal tty;
  const std::string traps = "trap 'echo got' INT; trap 'exit 0' USR2;";
  process running(tty.attach(job(2, traps + "read x; echo \"read <$x>\";" + idle, endless_grace)));
  tty.type("hello\n");
  REQUIRE(running.wait_for_out("read <hello>"));
  REQUIRE(running.wait_for_out("read <>"));
  tty.type("\x03");
  REQUIRE(running.wait_for_out("got", 2));
  running.signal(SIGUSR2);
  const outcome result = running.wait();
  CHECK(result.status == 0);
  CHECK(occurrences(result.out, "got") == 2);
}

TEST_CASE("Ctrl-Z stops the ranks, and fg resumes them") {
  const terminal tty;
  const scratch files;
  const std::string pid_file = "'" + files.file("pid", "") + "'";
  const std::string until_stopped =
      "until grep -q stopped /proc/$(cat " + pid_file + ")/status; do sleep 0.01; done;";
  process running(tty.attach(
      in_shell("exec 3>&2 2>&0; set -m; \"$@\" 2>&3;" + until_stopped + "echo suspended; fg",
               job(1, "echo $$ >" + pid_file + "; echo ready; read x; echo \"read <$x>\""))));
  REQUIRE(running.wait_for_out("ready"));
  tty.type("\x1a");
  REQUIRE(running.wait_for_out("suspended"));
  tty.type("hello\n");
  const outcome result = running.wait();
  CHECK(result.status == 0);
  CHECK(occurrences(result.out, "read <hello>") == 1);
}

TEST_CASE("a signal that the launcher was told to ignore does not end the job") {
  process running(in_shell("trap '' HUP; exec \"$@\"",
                           job(1, "trap 'exit 0' USR2; echo ready;" + idle, {"--grace", "0"})));
  REQUIRE(running.wait_for_out("ready"));
  running.signal(SIGHUP);
  running.signal(SIGUSR2);
  CHECK(running.wait().status == 0);
}

TEST_CASE("an interrupted or terminated launcher leaves nothing, and blames nobody") {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    process running(job(2, stubborn_family, {"--grace", "0.2"}));
    REQUIRE(running.wait_for_out("\n", 8));
    running.signal(signal);
    const outcome result = running.wait();
    CHECK(result.status == 128 + signal);
    CHECK(occurrences(result.err, "cofab: rank") == 0);
    CHECK(all_ended(pids_in(result.out)));
  }
}

TEST_CASE("a killed launcher leaves nothing") {
  process running(job(2, "echo pid $PPID >&2;" + stubborn_family, endless_grace));
  REQUIRE(running.wait_for_out("\n", 8));
  REQUIRE(running.wait_for_err("\n", 2));
  const std::vector<pid_t> supervisor = pids_in(running.so_far().err);
  SUBCASE("its first process") { running.signal(SIGKILL); }
  SUBCASE("its process group") { ::kill(-running.pid(), SIGKILL); }
  SUBCASE("its supervisor") { ::kill(supervisor.at(0), SIGKILL); }
  const outcome result = running.wait();
  CHECK(result.status == 128 + SIGKILL);
  CHECK_FALSE(result.timed_out);
  CHECK(all_end_within(generous, pids_in(result.out)));
  CHECK(all_end_within(generous, supervisor));
}

TEST_CASE("a program behind a wrapper gets the signal and the grace period") {
  const std::string program = "trap \"sleep 0.5; echo tidied; exit\" TERM; echo ready;" + idle;
  process running(job(2, "sh -c '" + program + "'; true", endless_grace));
  REQUIRE(running.wait_for_out("ready", 2));
  running.signal(SIGTERM);
  CHECK(occurrences(running.wait().out, "tidied") == 2);
}

TEST_CASE("a background process that holds the output is ended with the job") {
  for (const command& what :
       {job(2, "sleep 600 & echo pid $!", endless_grace),
        job(2, "trap '' TERM; sleep 600 & echo pid $!", {"--grace", "0.1"})}) {
    const outcome result = run_process(what);
    CHECK(result.status == 0);
    CHECK(result.err.empty());
    CHECK(all_ended(pids_in(result.out)));
  }
}

TEST_SUITE_END();

}  // namespace cofab::test::launcher
