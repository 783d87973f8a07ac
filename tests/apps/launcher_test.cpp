// The launcher's command line, and the conditions in which it starts ranks.

#include <sched.h>

#include <set>

#include "apps/launcher_support.hpp"

namespace cofab::test::launcher {
namespace {

outcome run_cofab(strings arguments) {
  arguments.insert(arguments.begin(), COFAB_COMMAND);
  return run_process({.arguments = arguments});
}

/// Two processors that we may use and that are different cores. Empty if there are none.
strings two_cores() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  strings cpus;
  std::set<std::string> cores;
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    const std::string name = std::to_string(cpu);
    std::string siblings;
    std::ifstream("/sys/devices/system/cpu/cpu" + name + "/topology/thread_siblings") >> siblings;
    if (CPU_ISSET(cpu, &allowed) && cores.insert(siblings).second) {
      cpus.push_back(name);
    }
    if (cpus.size() == 2) {
      return cpus;
    }
  }
  return {};
}

}  // namespace

TEST_SUITE_BEGIN("launcher");

TEST_CASE("the command prints its version and help") {
  CHECK(run_cofab({"--version"}).out.starts_with("cofab "));
  const outcome help = run_cofab({"run", "--help"});
  CHECK(help.status == 0);
  CHECK(occurrences(help.out, "PROGRAM") == 1);
}

TEST_CASE("a usage error says what is wrong and gives status 2") {
  const std::vector<std::pair<strings, std::string>> mistakes{
      {{}, "command"},
      {{"walk"}, "walk"},
      {{"run", "true"}, "required"},
      {{"run", "-n"}, "-n"},
      {{"run", "-n", "2"}, "program"},
      {{"run", "-n", "2", "--"}, "program"},
      {{"run", "-n", "0", "true"}, "from 1 to 4096"},
      {{"run", "-n", "-1", "true"}, "from 1 to 4096"},
      {{"run", "-n", "two", "true"}, "from 1 to 4096"},
      {{"run", "-n", "2.5", "true"}, "from 1 to 4096"},
      {{"run", "-n", "4097", "true"}, "from 1 to 4096"},
      {{"run", "-n", "99999999999999999999", "true"}, "from 1 to 4096"},
      {{"run", "-n", "1", "--grace", "nan", "true"}, "--grace"},
      {{"run", "-n", "1", "--grace", "-1", "true"}, "--grace"},
      {{"run", "-n", "1", "--bind", "sockets", "true"}, "--bind"},
      {{"run", "-n", "1", "--frobnicate", "true"}, "--frobnicate"}};
  for (const auto& [arguments, hint] : mistakes) {
    const outcome result = run_cofab(arguments);
    CAPTURE(result.err);
    CHECK(result.status == 2);
    CHECK(result.err.starts_with("cofab: "));
    CHECK(occurrences(result.err, hint) > 0);
  }
}

TEST_CASE("everything after the program's name reaches it untouched") {
  for (strings arguments : std::vector<strings>{{"run", "-n", "1"},
                                                {"run", "-n1", "--"},
                                                {"run", "--bind", "none", "-np", "1"},
                                                {"run", "--grace=1", "-n", "1"}}) {
    arguments.insert(arguments.end(),
                     {"printf", "<%s>", "-n", "--help", "--", "", "[a,b]", "++", "info", "a b"});
    CHECK(run_cofab(arguments).out == "<-n><--help><--><><[a,b]><++><info><a b>");
  }
}

TEST_CASE("a program that cannot run gives one message and a shell's status") {
  const scratch files;
  const std::vector<std::pair<std::string, int>> programs{
      {"/nonexistent/program", 127}, {"", 127}, {files.file("text", ""), 126}, {"/", 126}};
  for (const auto& [program, status] : programs) {
    const outcome result = run_cofab({"run", "-n", "4", program});
    CHECK(result.status == status);
    CHECK(result.err.starts_with("cofab: cannot run '" + program + "': "));
    CHECK(occurrences(result.err, "\n") == 1);
  }
}

TEST_CASE("ranks get their own rank and size, and the rest of the environment") {
  const outcome result =
      run_process({.arguments = {COFAB_COMMAND, "run", "-n", "2", "env"},
                   .environment = {"COFAB_RANK=7", "COFAB_SIZE=9", "COFAB_RANKED=kept",
                                   "HWLOC_PLUGINS_PATH=/kept"}});
  CHECK(result.status == 0);
  CHECK(occurrences(result.out, "COFAB_RANK=") == 2);
  CHECK(occurrences(result.out, "COFAB_RANK=0\n") == 1);
  CHECK(occurrences(result.out, "COFAB_RANK=1\n") == 1);
  CHECK(occurrences(result.out, "COFAB_SIZE=2\n") == 2);
  CHECK(occurrences(result.out, "COFAB_RANKED=kept\n") == 2);
  CHECK(occurrences(result.out, "HWLOC_PLUGINS_PATH=/kept\n") == 2);
}

TEST_CASE("ranks inherit what they would without the launcher") {
  const strings setups{"exec \"$@\"", "ulimit -Sn 100; exec \"$@\" 7</dev/null",
                       "exec env --ignore-signal=HUP,CHLD,PIPE --block-signal=USR1 \"$@\""};
  // Unlike /proc, env leaves out the two signals that glibc keeps for its threads.
  const std::vector<strings> probes{{"env", "--list-signal-handling", "true"},
                                    {"grep", "open files", "/proc/self/limits"},
                                    {"ls", "/proc/self/fd"}};
  for (const std::string& setup : setups) {
    for (const strings& probe : probes) {
      const outcome alone = run_process(in_shell(setup, {.arguments = probe}));
      const outcome result = run_process(in_shell(setup, cofab_run(2, {}, probe)));
      CAPTURE(setup);
      CHECK(result.status == 0);
      CHECK(sorted_lines(result.out) == sorted_lines(alone.out + alone.out));
      CHECK(sorted_lines(result.err) == sorted_lines(alone.err + alone.err));
    }
  }
}

TEST_CASE("the launcher raises its descriptor limit, or says that it cannot") {
  const outcome raised = run_process(in_shell("ulimit -Sn 64; exec \"$@\"", job(64, "ulimit -Sn")));
  CHECK(raised.status == 0);
  CHECK(sorted_lines(raised.out) == strings(64, "64"));

  const outcome refused = run_process(in_shell("ulimit -n 64; exec \"$@\"", job(64, "echo ran")));
  CHECK(refused.status == 1);
  CHECK(refused.out.empty());
  CHECK(occurrences(refused.err, "ulimit -Hn") == 1);
}

TEST_CASE("ranks share the allowed cores when they fit" * doctest::skip(two_cores().empty())) {
  const strings cores = two_cores();
  const std::string both = cores[0] + ',' + cores[1];
  const std::string probe = "grep Cpus_allowed_list /proc/self/status";
  const auto confined = [](const std::string& cpus, const command& what) {
    return sorted_lines(run_process(in_shell("exec taskset -c " + cpus + " \"$@\"", what)).out);
  };
  const auto shown = [&](const std::string& cpus) {
    return confined(cpus, {.arguments = {"sh", "-c", probe}}).at(0);
  };
  const auto ranks = [&](int count, const std::string& workers, const strings& options = {}) {
    command what = job(count, probe, options);
    what.environment = {"COFAB_WORKERS=" + workers};
    return what;
  };
  const strings apart = sorted_lines(shown(cores[0]) + '\n' + shown(cores[1]));

  CHECK(confined(both, ranks(2, "1")) == apart);
  CHECK(confined(both, ranks(2, "2 many")) == apart);
  CHECK(confined(both, ranks(1, "1")) == strings(1, shown(both)));
  CHECK(confined(both, ranks(3, "1")) == strings(3, shown(both)));
  CHECK(confined(both, ranks(2, " 2 ")) == strings(2, shown(both)));
  CHECK(confined(both, ranks(2, "1", {"--bind", "none"})) == strings(2, shown(both)));
  CHECK(confined(cores[1], ranks(2, "1")) == strings(2, shown(cores[1])));
}

TEST_SUITE_END();

}  // namespace cofab::test::launcher
