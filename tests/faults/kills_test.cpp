// Jobs under `cofab run --keep-going`, of which one rank gets SIGKILL at a random moment.
// `--rand-seed=N` makes N the first seed.

#include "apps/launcher_support.hpp"
#include "faults/traffic.hpp"

#include <fmt/core.h>

#include <cmath>
#include <csignal>
#include <ctime>
#include <random>

namespace cofab::test {
namespace {

namespace fs = std::filesystem;

constexpr int ranks = 4;
constexpr unsigned rounds = 2;
constexpr const char* seed_variable = "COFAB_TEST_SEED";

/// The delay counts from a stage, so that the kills reach all stages on a machine of any speed.
struct plan {
  static constexpr unsigned start_up = 0;
  static constexpr unsigned shutdown = rounds + 1;

  explicit plan(unsigned seed) {
    std::mt19937 random(seed);
    const auto fraction = [&] { return static_cast<double>(random()) / std::mt19937::max(); };
    victim = static_cast<int>(random() % ranks);
    stage = std::array{start_up, start_up, 1U, 1U, 1U, 2U, 2U, shutdown}[random() % 8];
    // Within a round: its start, or that of its window.
    in_window = random() % 2 == 0;
    const double longest = stage == shutdown ? 1e6 : 3e7;
    delay = std::chrono::nanoseconds(std::lround(longest * std::pow(fraction(), 3)) + 1);
  }

  /// The kernel's timer strikes at any instruction, in any thread.
  void reach(unsigned now, bool window = false) const {
    if (this_rank() != victim || now != stage ||
        (now != start_up && now != shutdown && window != in_window)) {
      return;
    }
    sigevent how{};
    how.sigev_notify = SIGEV_SIGNAL;
    how.sigev_signo = SIGKILL;
    timer_t timer{};
    const itimerspec when{{}, {0, delay.count()}};
    REQUIRE(::timer_create(CLOCK_MONOTONIC, &how, &timer) == 0);
    REQUIRE(::timer_settime(timer, 0, &when, nullptr) == 0);
  }

  int victim;
  unsigned stage;
  bool in_window;
  std::chrono::nanoseconds delay;
};

task<> carry_on_without(comm world, int victim) {
  const result<status> end = co_await as_result(world.recv(victim, data_tag, nothing));
  const bool has_left = end.error() == errc::peer_closed && announced("leaving");
  check_error(end, has_left ? errc::peer_closed : errc::peer_failed, victim);
  if (!has_left) {
    const int failed = co_await world.next_failure();
    CHECK(failed == victim);
  }
  const comm survivors = co_await world.shrink();
  REQUIRE(survivors.size() == ranks - 1);
  CHECK(survivors.rank() == world.rank() - (world.rank() > victim ? 1 : 0));
  co_await mixed_messages(survivors, rounds);
  co_await mixed_epochs(survivors, rounds);
  co_await check_transport(survivors, (survivors.rank() + 1) % survivors.size());
  co_await survivors.barrier();
}

void live_through(const plan& fate) {
  fmt::print("pid {}\n", ::getpid());
  std::fflush(stdout);
  fate.reach(plan::start_up);
  {
    runtime member;
    for (unsigned round = 0; round < rounds; ++round) {
      fate.reach(round + 1);
      member.block_on(mixed_messages(member.world(), round, fate.victim));
      fate.reach(round + 1, true);
      member.block_on(mixed_epochs(member.world(), round, fate.victim));
    }
    if (this_rank() != fate.victim) {
      member.block_on(carry_on_without(member.world(), fate.victim));
      fmt::print("survived\n");
      return;
    }
    announce("leaving");
    fate.reach(plan::shutdown);
  }
  while (true) {
    ::pause();
  }
}

/// Other tests may be running, so only the names that could be this job's count.
void check_no_shared_memory_left(const std::vector<pid_t>& pids) {
  for (const fs::directory_entry& entry : fs::directory_iterator("/dev/shm")) {
    const std::string name = entry.path().filename();
    const auto is_owner = [&](pid_t pid) { return name.starts_with(fmt::format("{}:", pid)); };
    CHECK_MESSAGE(!(contains(name, "cofab") || std::ranges::any_of(pids, is_owner)), name);
  }
}

void launch(unsigned seed) {
  const launcher::scratch folder;
  const fs::path events = fs::path(folder.file("events", "")).parent_path();
  const fs::path home = events / "home";
  fs::create_directory(home);
  const doctest::TestCaseData& test = *doctest::getContextOptions()->currentTest;
  const outcome ended = run_process(
      {.arguments = {"env", "-C", home, COFAB_COMMAND, "run", "-n", std::to_string(ranks), "--bind",
                     "none", "--keep-going", fs::read_symlink("/proc/self/exe"),
                     fmt::format("--test-case={}", test.m_name), "--abort-after=1", "--minimal"},
       .environment = {fmt::format("{}={}", seed_variable, seed), "TMPDIR=" + home.string(),
                       "COFAB_TEST_FOLDER=" + events.string()}});
  const plan fate(seed);
  INFO(fmt::format("seed {} kills rank {}, {} ns into stage {}. The job wrote:\n{}{}", seed,
                   fate.victim, fate.delay.count(), fate.stage, ended.out, ended.err));
  REQUIRE_FALSE(ended.timed_out);
  REQUIRE(occurrences(ended.out, "survived") == ranks - 1);
  // A victim that is the last to end leaves nobody to go on.
  const std::string notice = fmt::format("cofab: going on without rank {}\n", fate.victim);
  REQUIRE(ended.err.substr(ended.err.starts_with(notice) ? notice.size() : 0) ==
          fmt::format("cofab: rank {} was killed by signal 9 (Killed)\n", fate.victim));
  CHECK(ended.status == 128 + SIGKILL);
  const std::vector<pid_t> pids = launcher::pids_in(ended.out);
  CHECK(pids.size() == ranks);
  CHECK(launcher::all_ended(pids));
  CHECK(fs::is_empty(home));
  check_no_shared_memory_left(pids);
}

void kill_at_random(unsigned on_shared_memory, unsigned on_libfabric) {
  if (is_rank()) {
    const plan fate(static_cast<unsigned>(std::stoul(std::getenv(seed_variable))));
    run_ranks([&] { live_through(fate); }, {});
    return;
  }
  const unsigned kills = expected_transport() == "shared memory" ? on_shared_memory : on_libfabric;
  for (unsigned each = 0; each < kills; ++each) {
    launch(doctest::getContextOptions()->rand_seed + each);
  }
}

TEST_CASE("the survivors of a kill carry on") { kill_at_random(12, 3); }
TEST_CASE("the survivors of many kills carry on" * slow()) { kill_at_random(1000, 100); }

TEST_CASE("with --keep-going the launcher names each rank that failed, and lets the rest finish") {
  const launcher::scratch folder;
  const auto first = folder.make_gate("first");
  const auto second = folder.make_gate("second");
  // A rank is gone for good once the launcher has reaped it.
  const auto after = [](const launcher::scratch::gate& gate) {
    return "read pid " + gate.wait.substr(2) + " while kill -0 $pid 2>&-; do sleep 0.01; done;";
  };
  const auto tell = [](const launcher::scratch::gate& gate) {
    return "echo $$ " + gate.open.substr(2);
  };
  const outcome ended = run_process(launcher::job(
      4,
      fmt::format("case $COFAB_RANK in 2) {} kill -9 $$;; 1) {} {} exit 3;; 0) {} echo done;; esac",
                  tell(first), after(first), tell(second), after(second)),
      {"--keep-going"}));
  INFO(ended.err);
  CHECK(ended.status == 128 + SIGKILL);
  CHECK(ended.out == "done\n");
  CHECK(ended.err ==
        "cofab: going on without rank 2\ncofab: going on without rank 1\n"
        "cofab: rank 2 was killed by signal 9 (Killed)\ncofab: rank 1 exited with status 3\n");
  CHECK(run_process(launcher::job(2, "true", {"--keep-going"})).status == 0);
}

TEST_CASE("with --status-from one rank decides whether the job has failed") {
  const auto status_from = [](const char* rank) {
    return run_process(launcher::job(3, "[ $COFAB_RANK != 1 ] || kill -9 $$; exit $COFAB_RANK",
                                     {"--keep-going", "--status-from", rank}));
  };
  const outcome survived = status_from("0");
  CHECK(survived.status == 0);
  CHECK(contains(survived.err, "rank 1"));
  CHECK(status_from("1").status == 128 + SIGKILL);
  CHECK(contains(status_from("2").err, "rank 2 exited with status 2"));
  CHECK(contains(status_from("3").err, "--status-from"));
  CHECK(
      contains(run_process(launcher::job(1, "true", {"--status-from", "0"})).err, "--keep-going"));
}

}  // namespace
}  // namespace cofab::test
