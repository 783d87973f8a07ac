#include "support/job.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

namespace cofab::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* folder_variable = "COFAB_TEST_FOLDER";

/// How often this rank has entered the test: once for each subcase.
int entries = 0;

fs::path file_of(std::string_view event) {
  return fmt::format("{}/{}-{}", std::getenv(folder_variable), entries, event);
}

std::string filter_for_this_test() {
  std::string filter = "--test-case=";
  for (const char letter : std::string_view(doctest::getContextOptions()->currentTest->m_name)) {
    filter += letter == ',' ? "\\," : std::string(1, letter);
  }
  return filter;
}

outcome launch(int ranks, const job& how) {
  std::string folder = fs::temp_directory_path() / "cofab-test-XXXXXX";
  REQUIRE(::mkdtemp(folder.data()) != nullptr);
  command what{.arguments = {COFAB_COMMAND, "run", "-n", std::to_string(ranks), "--bind", "none",
                             "--label", fs::read_symlink("/proc/self/exe"), filter_for_this_test(),
                             fmt::format("--source-file={}",
                                         doctest::getContextOptions()->currentTest->m_file.c_str()),
                             "--abort-after=1", "--minimal"},
               .environment = how.environment,
               .deadline = how.deadline};
  what.environment.push_back(fmt::format("{}={}", folder_variable, folder));
  outcome ended = run_process(what);
  fs::remove_all(folder);
  return ended;
}

void launch_all(const job& how) {
  for (const int ranks : how.ranks) {
    for (int launches = 0; launches < how.launches; ++launches) {
      const outcome ended = launch(ranks, how);
      INFO(
          fmt::format("launch {} of {} ranks wrote:\n{}{}", launches, ranks, ended.out, ended.err));
      REQUIRE_FALSE(ended.timed_out);
      how.verdict(ended);
    }
  }
}

task<> finish_together(comm world) {
  if (world.size() > 1) {
    co_await check_transport(world, (world.rank() + 1) % world.size());
  }
  co_await world.barrier();
}

/// libfabric's shm provider leaves a file behind, named after the process.
void remove_files_of(pid_t killed) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator("/dev/shm", ignored)) {
    if (entry.path().filename().string().starts_with(fmt::format("{}:{}:", killed, ::getuid()))) {
      fs::remove(entry.path(), ignored);
    }
  }
}

}  // namespace

void require_success(const outcome& ended) {
  REQUIRE(ended.status == 0);
  REQUIRE(ended.err.empty());
}

void run_here(task<> (*body)(comm), const options& settings) {
  runtime alone(settings);
  alone.block_on(body(alone.world()));
}

void run_job(task<> (*body)(comm), const job& how) {
  run_ranks([body] { with_runtime(body); }, how);
}

void run_ranks(const std::function<void()>& body, const job& how) {
  if (!is_rank()) {
    launch_all(how);
    return;
  }
  if (++entries == 1) {
    // Ends a job that hangs even if the test that launched it has been killed.
    ::alarm(static_cast<unsigned>((how.deadline + 5s).count()));
  }
  body();
}

bool is_rank() { return std::getenv(folder_variable) != nullptr; }
bool rank_has_run() { return entries != 0; }
int this_rank() { return std::stoi(std::getenv("COFAB_RANK")); }

void with_runtime(const std::function<task<>(comm)>& body, const options& settings) {
  runtime member(settings);
  member.block_on(body(member.world()));
  member.block_on(finish_together(member.world()));
}

std::string expected_transport() {
  const char* name = std::getenv("COFAB_TEST_TRANSPORT");
  return name != nullptr ? name : "shared memory";
}

task<> check_transport(comm world, int peer) {
  co_await world.connect(peer);
  CHECK(world.transport(peer) == expected_transport());
}

void announce(std::string_view event) { REQUIRE(std::ofstream(file_of(event)).good()); }
bool announced(std::string_view event) { return fs::exists(file_of(event)); }

void block_until(std::string_view event) {
  while (!announced(event)) {
    std::this_thread::sleep_for(500us);
  }
}

task<> serve_until(std::string_view event) {
  while (!announced(event)) {
    co_await sleep_for(1ms);
  }
}

void live_in_child(const std::function<void()>& life) {
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    try {
      life();
    } catch (const std::exception& thrown) {
      fmt::print(stderr, "the child threw: {}\n", thrown.what());
    } catch (...) {
      fmt::print(stderr, "the child failed a check\n");
    }
    ::_exit(EXIT_FAILURE);
  }
  int status = 0;
  REQUIRE(TEMP_FAILURE_RETRY(::waitpid(child, &status, 0)) == child);
  remove_files_of(child);
  REQUIRE(status == SIGKILL);
  announce("dead");
}

void die() {
  ::kill(::getpid(), SIGKILL);
  std::abort();
}

}  // namespace cofab::test
