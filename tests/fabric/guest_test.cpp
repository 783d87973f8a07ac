// What a rank takes from its host and its process: ports, files, signals and processor time.

#include "support/checks.hpp"
#include "support/system.hpp"

#include <netinet/in.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>

namespace cofab::test {
namespace {

/// That provider is documented to take over signals and to make files.
bool on_shm_provider() { return expected_transport() == "libfabric shm"; }

task<> exchange(comm world) { return check_exchange(world, 1 - world.rank()); }

bool on_loopback(const sockaddr_storage& address) {
  if (address.ss_family == AF_INET) {
    return ntohl(reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr) == INADDR_LOOPBACK;
  }
  return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6&>(address).sin6_addr);
}

void check_ports() {
  for (const open_socket& each : open_sockets()) {
    if (each.address.ss_family == AF_INET || each.address.ss_family == AF_INET6) {
      CHECK(expected_transport() != "shared memory");
      CHECK(on_loopback(each.address));
    }
  }
}

/// Memory without a name needs no room in /dev/shm, and cannot outlive a killed job.
void check_mappings() {
  for (const std::string& line : mappings()) {
    INFO(line);
    if (contains(line, " rw-s ") && !on_shm_provider()) {
      CHECK((contains(line, "/memfd:") || contains(line, "anon_inode:")));
    }
    if (expected_transport() == "shared memory") {
      CHECK_FALSE(contains(line, "/libfabric.so"));
    }
  }
}

task<> check_while_connected(comm world) {
  co_await exchange(world);
  check_ports();
  check_mappings();
}

std::ptrdiff_t count_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

std::atomic<int> terminations = 0;

void count_termination(int) { ++terminations; }

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number < SIGRTMIN - 2; ++number) {
    struct sigaction action{};
    ::sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

task<> terminate_each_other(comm world) {
  const int peer = 1 - world.rank();
  const int before = terminations;
  pid_t other = 0;
  co_await when_all(world.send(peer, data_tag, ::getpid()), world.recv(peer, data_tag, other));
  REQUIRE(::kill(other, SIGTERM) == 0);
  while (terminations == before) {
    co_await sleep_for(1ms);
  }
  co_await exchange(world);
}

task<> handle_termination_late(comm world) {
  co_await exchange(world);
  std::signal(SIGTERM, count_termination);
  co_await terminate_each_other(world);
}

RANK_TEST("a rank takes no more than it needs", .environment = {"COFAB_INTERFACE="}) {
  SUBCASE("it installs no signal handler, and the program's own still runs") {
    if (!on_shm_provider()) {
      std::signal(SIGTERM, count_termination);
      const auto before = signal_handlers();
      with_runtime(terminate_each_other);
      CHECK(signal_handlers() == before);
      std::signal(SIGTERM, SIG_DFL);
    }
    with_runtime(handle_termination_late);
  }
  SUBCASE("it has no port beyond loopback, no file, and by default no libfabric") {
    with_runtime(check_while_connected);
  }
  SUBCASE("it gives its descriptors back") {
    const std::ptrdiff_t before = count_descriptors();
    with_runtime(exchange);
    CHECK(count_descriptors() == before);
  }
  SUBCASE("a forked child that destroys the runtime tears nothing down") {
    std::optional<runtime> member(std::in_place);
    member->block_on(exchange(member->world()));
    const pid_t child = ::fork();
    if (child == 0) {
      member.reset();
      ::_exit(0);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    CHECK(status == 0);
    member->block_on(exchange(member->world()));
  }
}

/// Rank 0 waits for a message from rank 1, first beside rank 2 and then once that has left.
task<> idle(comm world, std::chrono::milliseconds length, int most_percent) {
  co_await world.barrier();
  for (int round = 0; round < 2; ++round) {
    if (world.rank() == 0) {
      const auto before = processor_time();
      co_await world.recv(1, signal_tag, nothing);
      CHECK((processor_time() - before) * 100 / length < most_percent);
    } else if (world.rank() == 1) {
      co_await check_transport(world, 0);
      co_await sleep_for(length);
      co_await when_all(world.send(0, signal_tag, nothing),
                        world.send(round == 0 ? destination(2) : no_peer, signal_tag, nothing));
    } else if (round == 0) {
      co_await world.recv(1, signal_tag, nothing);
    }
  }
}

RANK_TEST("a waiting rank sleeps, also after a peer has gone", .ranks = {3}) {
  runtime member;
  member.block_on(idle(member.world(), 300ms, 25));
}

RANK_TEST("a rank that waits for 5 s uses under 5% of a core" * slow(), .ranks = {3}) {
  runtime member;
  member.block_on(idle(member.world(), 5s, 5));
}

}  // namespace
}  // namespace cofab::test
