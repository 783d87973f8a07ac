// Ranks that stand still, or run out of what the kernel gives them.

#include "fabric/posix.hpp"
#include "faults/traffic.hpp"
#include "support/system.hpp"
#include "support/variable.hpp"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

namespace cofab::test {
namespace {

// A rank that stands still. It holds a lock, and a large message waits for it.

constexpr int still = 1;
constexpr auto peer_timeout = 50ms;
constexpr std::size_t huge = 4 * mib;

using word_window = window<int>;

task<> stand_still(comm world, void (*pause)()) {
  std::array<int, 1> memory{};
  const auto win = co_await word_window::attach(world, memory);
  const auto lock = co_await win.lock(2);
  co_await world.send(0, signal_tag, nothing);
  co_await world.probe(0, data_tag);
  pause();
  const message got = co_await world.recv(0, data_tag);
  CHECK(has_pattern(got.bytes()));
  co_await lock.unlock();
  co_await world.send(0, data_tag, pattern(huge));
  co_await win.close();
}

task<> take_lock(const word_window& win, int target) {
  const auto lock = co_await win.lock(target);
  co_await lock.fetch_add(target, 0, 1);
  co_await lock.unlock();
}

task<> talk_meanwhile(comm world) {
  co_await serve_until("still");
  for (int round = 0; round < 6; ++round) {
    co_await check_exchange(world, 2 - world.rank());
    co_await sleep_for(peer_timeout);
  }
  announce("waited");
}

task<> wait_for_the_still(comm world, bool dies) {
  std::array<int, 1> memory{};
  const auto win = co_await word_window::attach(world, memory);
  if (world.rank() == 0) {
    co_await world.recv(still, signal_tag, nothing);
    const auto all = co_await when_all(as_result(world.send(still, data_tag, pattern(huge))),
                                       as_result(world.recv(still, data_tag)),
                                       as_result(take_lock(win, 2)), talk_meanwhile(world));
    const std::array<detail::outcome, 3> ends{std::get<0>(all), std::get<1>(all), std::get<2>(all)};
    for (const detail::outcome& end : ends) {
      if (dies) {
        check_error(end, errc::peer_failed, still, "rank 1");
      } else {
        CHECK_MESSAGE(end, end.message());
      }
    }
  } else {
    co_await talk_meanwhile(world);
  }
  co_await check_exchange(world, 2 - world.rank());
  const result<> closed = co_await as_result(win.close());
  CHECK(static_cast<bool>(closed) != dies);
}

/// Rank 1 lives in a child, which gets `signal` once the others have waited long enough.
void outwait(void (*pause)(), int signal) {
  const options settings{.peer_timeout = peer_timeout};
  if (this_rank() != still) {
    runtime member(settings);
    member.block_on(wait_for_the_still(member.world(), signal == SIGKILL));
    return;
  }
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    const detail::outcome ended = outcome_of([&] {
      runtime member(settings);
      member.block_on(stand_still(member.world(), pause));
    });
    std::fputs(ended.message().c_str(), stderr);
    ::_exit(0);
  }
  int status = 0;
  if (signal != 0) {
    REQUIRE(::waitpid(child, &status, WUNTRACED) == child);
    announce("still");
    block_until("waited");
    ::kill(child, signal);
  }
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == (signal == SIGKILL ? SIGKILL : 0));
}

RANK_TEST("a rank that stands still past peer_timeout holds up only what needs it", .ranks = {3}) {
  const auto stop = [] { ::raise(SIGSTOP); };
  const auto compute = [] {
    announce("still");
    block_until("waited");
  };
  SUBCASE("it computes") { outwait(compute, 0); }
  SUBCASE("it is stopped, and continued") { outwait(stop, SIGCONT); }
  SUBCASE("it is stopped, and killed") { outwait(stop, SIGKILL); }
}

RANK_TEST("a rank is waited for past peer_timeout, before it joins and before it first polls") {
  const auto pause = [] { std::this_thread::sleep_for(this_rank() * 3 * peer_timeout); };
  pause();
  runtime member({.workers = 1, .peer_timeout = peer_timeout});
  pause();
  member.block_on(check_exchange(member.world(), 1 - this_rank()));
}

// Descriptors.

/// UndefinedBehaviorSanitizer needs a pipe to look at an object, and reports one if it gets none.
/// The simulated EFA aborts without descriptors.
#ifdef __SANITIZE_ADDRESS__
constexpr bool sanitizer_needs_descriptors = true;
#else
constexpr bool sanitizer_needs_descriptors = false;
#endif

std::ptrdiff_t open_descriptors() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
}

/// Holds all but `spare` of the descriptors that this process may have.
std::vector<fabric::unique_fd> hoard_descriptors(std::size_t spare) {
  const rlimit few{128, 128};
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &few) == 0);
  std::vector<fabric::unique_fd> hoard;
  while (fabric::unique_fd next{::dup(STDIN_FILENO)}) {
    hoard.push_back(std::move(next));
  }
  REQUIRE(hoard.size() >= spare);
  hoard.resize(hoard.size() - spare);
  return hoard;
}

task<> share_a_window(comm world) {
  const auto win = co_await word_window::allocate(world, 1);
  co_await take_lock(win, 1 - world.rank());
  co_await world.barrier();
  CHECK(win.local()[0] == 1);
  co_await win.close();
}

task<> call(comm world, int caller) {
  if (world.rank() != caller) {
    co_await sleep_for(5ms);  // Either order must work. This one is likely to test the other role.
  }
  co_await check_exchange(world, 1 - world.rank());
}

/// In each runtime rank 1 has one more descriptor to spare for `work`, until it has plenty.
void run_short(const std::function<task<>(comm)>& work, bool connected) {
  constexpr std::size_t plenty = 12;
  for (std::size_t spare = 0; spare <= plenty; ++spare) {
    runtime member;
    if (connected) {
      member.block_on(call(member.world(), 0));
    }
    std::vector<fabric::unique_fd> hoard;
    if (this_rank() == 1) {
      hoard = hoard_descriptors(spare);
    }
    const result<> ended = member.block_on(as_result(work(member.world())));
    INFO(fmt::format("with {} to spare: {}", spare, ended.message()));
    if (!ended) {
      CHECK(spare != plenty);
      CHECK((this_rank() == 0 ? ended.peer() == 1 : ended.error() == errc::limit_exceeded));
    }
  }
}

void start_short() {
  for (std::size_t spare = 0;; ++spare) {
    std::optional<runtime> member;
    const detail::outcome started = outcome_of([&] {
      const auto hoard = hoard_descriptors(spare);
      member.emplace();
    });
    if (started) {
      CHECK(spare != 0);
      return member->block_on(call(member->world(), 0));
    }
    // Some providers hide the cause.
    if (!contains(started.message(), "fi_endpoint: Input/output error")) {
      check_error(started, errc::limit_exceeded, -1, "open files");
    }
  }
}

RANK_TEST("running out of descriptors is an error that says so, and loses none" *
          doctest::skip(sanitizer_needs_descriptors || contains(expected_transport(), "efa"))) {
  with_runtime(share_a_window);
  const std::ptrdiff_t before = open_descriptors();
  SUBCASE("at start-up") { start_short(); }
  SUBCASE("when calling") {
    run_short([](comm world) { return call(world, 1); }, false);
  }
  SUBCASE("when called") {
    run_short([](comm world) { return call(world, 0); }, false);
  }
  SUBCASE("when both call") {
    run_short([](comm world) { return check_exchange(world, 1 - world.rank()); }, false);
  }
  SUBCASE("when making a window") { run_short(share_a_window, true); }
  // After such a failure, libfabric's tcp provider keeps a few of its own.
  if (expected_transport() == "shared memory") {
    CHECK(open_descriptors() == before);
  }
}

// Locked memory and io_uring.

void deny_locked_memory() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  REQUIRE(::syscall(SYS_capget, &header, sets.data()) == 0);
  sets[0].effective &= ~(1U << CAP_IPC_LOCK);
  REQUIRE(::syscall(SYS_capset, &header, sets.data()) == 0);
  const rlimit none{};
  REQUIRE(::setrlimit(RLIMIT_MEMLOCK, &none) == 0);
  REQUIRE(::syscall(SYS_mlock, &header, 1) != 0);
}

task<> do_everything(comm world) {
  co_await mixed_messages(world, 0);
  co_await sleep_for(world.rank() * 5ms);  // The other must go to sleep, and wake.
  co_await mixed_epochs(world, 0);
}

RANK_TEST("all works without locked memory, and then without io_uring") {
  deny_locked_memory();
  with_runtime(do_everything);
  deny_io_uring();
  with_runtime(do_everything);
}

RANK_TEST("a NIC that cannot register its buffers is an error that names ulimit -l" *
          doctest::skip(!contains(expected_transport(), "efa-direct"))) {
  const variable limit("COFAB_SIM_EFA_LARGEST_REGISTRATION", "4096");
  const detail::outcome started = outcome_of([] { const runtime member; });
  CHECK_MESSAGE(contains(started.message(), "ulimit -l"), started.message());
}

}  // namespace
}  // namespace cofab::test
