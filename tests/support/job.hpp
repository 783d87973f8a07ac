#pragma once

#include "support/process.hpp"

#include <doctest/doctest.h>
#include <cofab/cofab.hpp>

#include <functional>
#include <ostream>
#include <source_location>

/// A test whose body is a coroutine, run in this process as a job of one rank. Any further
/// arguments set members of `cofab::options`, as in `.workers = 1`.
#define TASK_TEST(name, ...)                                               \
  COFAB_TEST_WITH_BODY(name, DOCTEST_ANONYMOUS(task_body_), cofab::task<>, \
                       ([[maybe_unused]] cofab::comm world), run_here, {__VA_ARGS__})

/// A test whose body is a coroutine that each rank of a real job runs, with `world` in scope. Any
/// further arguments set members of `job`, as in `.ranks = {2, 3}`. After the body, each rank
/// checks that it is on the expected transport, and waits for the others.
///
/// Each SUBCASE in the body gets a fresh runtime but shares the launch, which is what takes time.
/// All ranks must meet the same subcases. INFO and CAPTURE must not span a `co_await`.
#define JOB_TEST(name, ...)                                                                    \
  COFAB_TEST_WITH_BODY(name, DOCTEST_ANONYMOUS(job_body_), cofab::task<>, (cofab::comm world), \
                       run_job, {__VA_ARGS__})

/// The same with a plain function, which makes its own runtime if it wants one.
#define RANK_TEST(name, ...) \
  COFAB_TEST_WITH_BODY(name, DOCTEST_ANONYMOUS(rank_body_), void, (), run_ranks, {__VA_ARGS__})

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and declarators.
#define COFAB_TEST_WITH_BODY(name, body, result, parameters, runner, ...) \
  static result body parameters;                                          \
  TEST_CASE(name) { cofab::test::runner(body, __VA_ARGS__); }             \
  static result body parameters
// NOLINTEND(bugprone-macro-parentheses)

namespace cofab::test {

using namespace std::chrono_literals;

/// Marks a test for the CTest label of that name: `JOB_TEST("..." * slow())`.
inline doctest::test_suite slow() { return {"slow"}; }

/// Requires that the job ended with 0 and wrote nothing to standard error.
void require_success(const outcome& ended);

struct job {
  /// The job is launched with each of these sizes, `launches` times.
  std::vector<int> ranks{2};
  int launches = 1;
  std::vector<std::string> environment{};
  /// For each launch.
  std::chrono::seconds deadline{60};
  void (*verdict)(const outcome&) = require_success;
};

void run_here(task<> (*body)(comm), const options& settings);
void run_job(task<> (*body)(comm), const job& how);
void run_ranks(const std::function<void()>& body, const job& how);

/// Whether this process is a rank that a test has launched, and whether it has reached that test.
bool is_rank();
bool rank_has_run();

int this_rank();

/// Runs `body` on a fresh runtime, as `JOB_TEST` does.
void with_runtime(const std::function<task<>(comm)>& body, const options& settings = {});

/// What `comm::transport` must say in this variant of the suite.
std::string expected_transport();

/// Connects to `peer`, which must not leave meanwhile, and checks the transport.
task<> check_transport(comm world, int peer);

// Events by which ranks signal each other outside the library. An event stays announced until the
// end of the subcase.

void announce(std::string_view event);
[[nodiscard]] bool announced(std::string_view event);

/// Waits without calling the library.
void block_until(std::string_view event);

/// Waits while the library goes on serving peers.
task<> serve_until(std::string_view event);

/// Runs `life`, which ends by calling `die`, in a forked child, and then announces "dead". This way
/// the launcher sees no failure, and lets the other ranks go on.
void live_in_child(const std::function<void()>& life);
[[noreturn]] void die();

}  // namespace cofab::test
