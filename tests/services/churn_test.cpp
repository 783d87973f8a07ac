// Clients that come, go and crash, each a process of its own.

#include "fabric/ofi/providers.hpp"
#include "support/checks.hpp"
#include "support/system.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <sys/wait.h>
#include <cofab/service.hpp>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace cofab::test {
namespace {

constexpr const char* shared_secret = "for the regulars";

enum class visit : int {
  tidy,
  drops_everything,
  dies_unheard,
  dies_sending,
  dies_receiving,
  dies_with_the_lock,
  dies_in_a_collective,
  count,
};

/// What a client does after it has said which visit this is.
task<> pay_visit(comm world, std::string address, visit kind) {
  const comm server = co_await connect(world, address, shared_secret);
  CHECK(server.transport(server_rank) == expected_transport());
  co_await server.send(server_rank, signal_tag, kind);
  co_await server.send(server_rank, tag{99}, pattern(8 * kib));  // It is never received.
  if (kind == visit::dies_unheard) {
    die();
  }
  const auto win = co_await window<std::byte>::allocate(server, large);
  const auto crash_soon = []() -> task<> {
    co_await sleep_for(300us);
    die();
  };
  buffer bulk(4 * mib);
  if (kind == visit::dies_sending) {
    co_await when_all(server.send(server_rank, data_tag, bulk), crash_soon());
  } else if (kind == visit::dies_receiving) {
    co_await when_all(server.recv(server_rank, data_tag, bulk), crash_soon());
  } else if (kind == visit::dies_with_the_lock) {
    const auto held = co_await win.lock(server_rank);
    co_await server.send(server_rank, signal_tag, nothing);
    co_await when_all(held.put(server_rank, 0, pattern(large)), crash_soon());
  } else if (kind == visit::dies_in_a_collective) {
    die();
  }
  co_await win.wait_notify(server_rank, data_tag);
  REQUIRE(has_pattern(win.local()));
  if (kind == visit::tidy) {
    co_await win.close();
    co_await disconnect(server);
  }
}

/// It ends with an error, which tells how the client went.
task<> host_visit(comm client, std::span<std::byte> bulk) {
  visit kind{};
  co_await client.recv(client_rank, signal_tag, kind);
  const auto win = co_await window<std::byte>::allocate(client, large);
  if (kind == visit::dies_sending) {
    co_await client.recv(client_rank, data_tag, bulk);
  } else if (kind == visit::dies_receiving) {
    co_await client.send(client_rank, data_tag, bulk);
  } else if (kind == visit::dies_with_the_lock) {
    co_await client.recv(client_rank, signal_tag, nothing);
    const auto held = co_await win.lock(server_rank);
  } else if (kind == visit::dies_in_a_collective) {
    co_await client.barrier();
  } else {
    const auto access = co_await win.lock(client_rank);
    co_await access.put_notify(client_rank, 0, pattern(large), data_tag);
    // A client that drops its window does not wait for this.
    std::ignore = co_await as_result(access.unlock());
    if (kind == visit::tidy) {
      co_await win.close();
    }
  }
  co_await client.recv(client_rank, signal_tag, nothing);
}

struct footprint {
  static footprint now() {
    const struct mallinfo2 heap = ::mallinfo2();
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    const std::vector<std::string> mapped = mappings();
    return {
        heap.uordblks + heap.hblkhd, pages * static_cast<std::size_t>(::getpagesize()),
        std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}),
        std::ranges::count_if(mapped, [](const auto& line) { return contains(line, "memfd"); })};
  }

  std::size_t heap;
  std::size_t resident;
  std::ptrdiff_t descriptors;
  std::ptrdiff_t shared_mappings;
};

std::string address_file() { return fmt::format("{}/address", std::getenv("COFAB_TEST_FOLDER")); }

visit visit_number(int number) { return visit{number % static_cast<int>(visit::count)}; }

task<> host_visits(comm world, int warm_up, int measured, std::size_t allowance) {
  const listener door = co_await listen(world, "127.0.0.1:0", shared_secret);
  std::ofstream(address_file()) << door.address();
  buffer bulk = pattern(4 * mib);
  footprint before{};
  for (int number = 0; number < warm_up + measured; ++number) {
    announce(fmt::format("turn {}", number));
    comm client = co_await door.accept();
    const auto ending = co_await as_result(host_visit(client, bulk));
    const bool dies = visit_number(number) >= visit::dies_unheard;
    check_error(ending, dies ? errc::peer_failed : errc::peer_closed, client_rank);
    co_await disconnect(client);
    client = comm();
    co_await sleep_for(1ms);
    before = number + 1 == warm_up ? footprint::now() : before;
  }
  const footprint after = footprint::now();
  fmt::print("over {} clients: heap {} to {} KiB, resident {} to {} KiB, descriptors {} to {}\n",
             measured, before.heap / kib, after.heap / kib, before.resident / kib,
             after.resident / kib, before.descriptors, after.descriptors);
  CHECK(after.descriptors == before.descriptors);
  CHECK(after.shared_mappings == before.shared_mappings);
  CHECK(after.heap <= before.heap + allowance);
}

void send_visitor(int number) {
  block_until(fmt::format("turn {}", number));
  std::string address;
  std::ifstream(address_file()) >> address;
  const visit kind = visit_number(number);
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    ::_exit(run([&](comm world) { return pay_visit(world, address, kind); }));
  }
  int status = 0;
  REQUIRE(TEMP_FAILURE_RETRY(::waitpid(child, &status, 0)) == child);
  REQUIRE(status == (kind >= visit::dies_unheard ? SIGKILL : 0));
}

/// Rank 0 serves and rank 1 starts the clients. Each is a job of its own.
void check_churn(int warm_up, int measured, std::size_t allowance) {
  ::unsetenv("COFAB_DIRECTORY");
  if (this_rank() == 0) {
    runtime server;
    server.block_on(host_visits(server.world(), warm_up, measured, allowance));
    return;
  }
  if (expected_transport() != "shared memory") {
    fabric::find_providers();  // Once, and not in each client.
  }
  for (int number = 0; number < warm_up + measured; ++number) {
    send_visitor(number);
  }
}

void show_figures(const outcome& ended) {
  require_success(ended);
  MESSAGE(ended.out);
}

RANK_TEST("clients come, go and crash without leaving anything in the server") {
  // The pools of buffers may still be growing.
  check_churn(7, 14, 2 * mib);
}

RANK_TEST("so do a thousand" * slow(), .deadline = 1800s, .verdict = show_figures) {
  // The first few hundred fill the table of peers.
  check_churn(294, 1001, 128 * kib);
}

TASK_TEST("the numbers of peers are used again, and nothing passes from one to the next") {
  const listener door = co_await listen(world, "127.0.0.1:0", shared_secret);
  const comm first = co_await connect(world, door.address(), shared_secret);
  const comm first_client = co_await door.accept();
  for (int number = 0; number < 200; ++number) {
    const comm server = co_await connect(world, door.address(), shared_secret);
    const comm client = co_await door.accept();
    co_await first.bsend(server_rank, data_tag, number);
    co_await server.bsend(server_rank, data_tag, number);
    co_await server.send(server_rank, data_tag, -1);
    int got = -1;
    co_await client.recv(client_rank, data_tag, got);
    REQUIRE(got == number);
    co_await first_client.recv(client_rank, data_tag, got);
    REQUIRE(got == number);
  }
  CHECK(first.state()->members[server_rank].peer < 3);
  const comm last = co_await connect(world, door.address(), shared_secret);
  CHECK(last.state()->members[server_rank].peer < 400);
}

#ifdef COFAB_PAGES
TEST_CASE("cofab-pages serves the right pages, and outlives a client that is killed") {
  const auto pages = [](std::vector<std::string> arguments, const std::string& secret = "s") {
    arguments.insert(arguments.begin(), COFAB_PAGES);
    // PMI_SIZE shows a launcher that cannot be joined.
    return command{.arguments = std::move(arguments),
                   .environment = {"COFAB_PAGES_SECRET=" + secret, "PMI_SIZE=4"}};
  };
  process server(pages({"serve", "127.0.0.1:0", "--pages", "16", "--page-size", "128KiB"}));
  REQUIRE(server.wait_for_out("\n"));
  const std::string line = server.so_far().out;
  const std::string address = line.substr(line.rfind(' ') + 1, line.size() - line.rfind(' ') - 2);

  process doomed(pages({"fetch", address, "--batch", "8", "--rounds", "1000000"}));
  REQUIRE(doomed.wait_for_out("connected"));
  doomed.signal(SIGKILL);
  REQUIRE(server.wait_for_err("lost a client"));

  const outcome fetched = run_process(pages({"fetch", address, "--batch", "8", "--rounds", "3"}));
  require_success(fetched);
  CHECK(contains(fetched.out, "through " + expected_transport()));
  CHECK(contains(fetched.out, "3 batches of 8 pages were right"));

  const outcome refused = run_process(pages({"fetch", address}, "another"));
  CHECK(refused.status == 1);
  CHECK(contains(refused.err, "secret"));
  CHECK(run_process(pages({"serve", "127.0.0.1:0", "--page-size", "100"})).status != 0);

  command misconfigured = pages({"fetch", address});
  misconfigured.environment.emplace_back("COFAB_PEER_TIMEOUT=soon");
  CHECK(run_process(misconfigured).status == 1);
}
#endif

}  // namespace
}  // namespace cofab::test
