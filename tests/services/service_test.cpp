// Services. Most cases run both ends in one runtime, which connects to itself.

#include "fabric/connect/greeting.hpp"
#include "fabric/connect/tcp.hpp"
#include "support/checks.hpp"
#include "support/system.hpp"

#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <asio/co_spawn.hpp>
#include <asio/io_context.hpp>
#include <asio/use_awaitable.hpp>
#include <cofab/asio.hpp>
#include <cofab/service.hpp>

#include <algorithm>
#include <cstdlib>

namespace cofab::test {
namespace {

using fabric::unique_fd;

constexpr const char* password = "open sesame";
constexpr const char* any_port = "127.0.0.1:0";

struct both_ends {
  comm at_server;
  comm at_client;
};

task<both_ends> meet(comm world, listener door) {
  const comm at_client = co_await connect(world, door.address(), password);
  const comm at_server = co_await door.accept();
  co_return both_ends{at_server, at_client};
}

/// Each end runs this.
task<> use_everything(comm connection) {
  const int other = 1 - connection.rank();
  CHECK(connection.size() == 2);
  co_await check_transport(connection, other);
  co_await check_exchange(connection, other);

  const comm copy = co_await connection.dup();
  int total = 0;
  co_await copy.allreduce(connection.rank() + 1, total, sum);
  CHECK(total == 3);

  const auto win = co_await window<std::byte>::allocate(connection, large);
  const auto epoch = co_await win.fence();
  co_await epoch.put(other, 0, pattern(large, static_cast<std::uint64_t>(other)));
  co_await epoch.close();
  CHECK(has_pattern(win.local(), static_cast<std::uint64_t>(connection.rank())));
  co_await win.close();
}

task<> check_it_works(comm world, listener door) {
  const both_ends ends = co_await meet(world, door);
  co_await when_all(check_exchange(ends.at_server, client_rank),
                    check_exchange(ends.at_client, server_rank));
}

unique_fd call_as_stranger(const std::string& address) {
  const fabric::ip_address place = fabric::ip_address::parse(address).value();
  unique_fd call(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  REQUIRE(::connect(call.get(), place.get(), place.size()) == 0);
  return call;
}

/// A port at which the kernel takes calls, and nobody answers unless the test does.
struct mute_server {
  unique_fd socket = fabric::listen_on(fabric::ip_address::parse(any_port).value());
  std::string address = fabric::ip_address::of_socket(socket.get()).value().str();
};

task<unique_fd> answer_with(const mute_server& server, fabric::preamble words) {
  unique_fd call;
  while (!(call = fabric::accept_from(server.socket.get(), 1min))) {
    co_await sleep_for(1ms);
  }
  REQUIRE(::send(call.get(), &words, sizeof words, MSG_NOSIGNAL) == sizeof words);
  co_return call;
}

TASK_TEST("a connection is a communicator") {
  const listener door = co_await listen(world, any_port, password);
  both_ends ends = co_await meet(world, door);
  CHECK(ends.at_server.rank() == server_rank);
  CHECK(ends.at_client.rank() == client_rank);

  SUBCASE("with messages, collectives and windows") {
    co_await when_all(use_everything(ends.at_server), use_everything(ends.at_client));
  }
  SUBCASE("whose messages meet no others") {
    const both_ends second = co_await meet(world, door);
    co_await ends.at_client.send(server_rank, data_tag, 1);
    co_await second.at_client.send(server_rank, data_tag, 2);
    co_await world.send(0, data_tag, 3);
    int got = 0;
    co_await world.recv(any_source, any_tag, got);
    CHECK(got == 3);
    const status about = co_await second.at_server.recv(any_source, any_tag, got);
    CHECK(about.source == client_rank);
    CHECK(got == 2);
  }
  SUBCASE("that closes with its last handle, behind its buffered messages") {
    co_await ends.at_client.bsend(server_rank, data_tag, 7);
    co_await ends.at_client.bsend(server_rank, data_tag, pattern(large));
    ends.at_client = comm();
    int small = 0;
    co_await ends.at_server.recv(client_rank, data_tag, small);
    CHECK(small == 7);
    const message big = co_await ends.at_server.recv(client_rank, data_tag);
    CHECK(has_pattern(big.bytes()));
    check_error(co_await as_result(ends.at_server.recv(any_source, any_tag)), errc::peer_closed,
                client_rank);
  }
  SUBCASE("that a communicator made from it keeps open") {
    const auto copies = co_await when_all(ends.at_server.dup(), ends.at_client.dup());
    ends = {};
    co_await sleep_for(5ms);
    co_await when_all(check_exchange(std::get<0>(copies), client_rank),
                      check_exchange(std::get<1>(copies), server_rank));
  }
  SUBCASE("that disconnect closes under those who wait") {
    const buffer unwanted = pattern(large);
    const auto endings =
        co_await when_all(as_result(ends.at_server.recv(client_rank, data_tag)),
                          as_result(ends.at_server.send(client_rank, signal_tag, unwanted)),
                          as_result(ends.at_client.barrier()), disconnect(ends.at_server));
    check_error(std::get<0>(endings), errc::peer_closed, client_rank, "disconnected");
    check_error(std::get<1>(endings), errc::peer_closed, client_rank, "disconnected");
    check_error(std::get<2>(endings), errc::peer_closed, server_rank);
    co_await disconnect(ends.at_server);
    co_await disconnect(ends.at_client);
  }
  SUBCASE("that both ends can close with buffered messages that nobody takes") {
    co_await ends.at_client.bsend(server_rank, data_tag, pattern(large));
    co_await ends.at_server.bsend(client_rank, data_tag, pattern(large));
    co_await when_all(disconnect(ends.at_server), disconnect(ends.at_client));
    check_error(co_await as_result(ends.at_server.flush()), errc::peer_closed, client_rank);
  }
}

TASK_TEST("a listener") {
  const std::vector<open_socket> inherited = open_sockets();
  listener door = co_await listen(world, "localhost:0", password);
  const std::string address = door.address();

  SUBCASE("refuses another secret") {
    check_error(co_await as_result(connect(world, address, "open barley")), errc::handshake_refused,
                server_rank, "secret");
    co_await check_it_works(world, door);
  }
  SUBCASE("is not held up by strangers") {
    const buffer noise = pattern(4 * kib);
    const fabric::preamble opening;
    std::vector<unique_fd> strangers;
    for (std::size_t count = 0; count < 300; ++count) {
      const std::array words{fabric::bytes(), fabric::bytes_of(opening), fabric::bytes(noise)};
      const fabric::bytes said = words[count % 10 < 2 ? 1 + count % 10 : 0];
      strangers.push_back(call_as_stranger(address));
      ::send(strangers.back().get(), said.data(), said.size(), MSG_NOSIGNAL);
    }
    co_await check_it_works(world, door);
    pollfd oldest{strangers.front().get(), POLLRDHUP, 0};
    CHECK(::poll(&oldest, 1, 10'000) == 1);
  }
  SUBCASE("is not harmed by strangers at libfabric's ports while a connection closes") {
    const both_ends ends = co_await meet(world, door);
    std::vector<unique_fd> strangers;
    for (const open_socket& each : open_sockets()) {
      if (each.listening && each.address.ss_family == AF_INET &&
          std::ranges::count(inherited, each.descriptor, &open_socket::descriptor) == 0) {
        strangers.push_back(
            call_as_stranger(fabric::ip_address::of_socket(each.descriptor).value().str()));
      }
    }
    co_await sleep_for(20ms);
    co_await when_all(disconnect(ends.at_server), disconnect(ends.at_client));
    co_await check_it_works(world, door);
    strangers.clear();
    co_await check_it_works(world, door);
  }
  SUBCASE("loses no client to a cancelled accept") {
    check_error(co_await as_result(with_timeout(door.accept(), 1ms)), errc::timed_out);
    co_await check_it_works(world, door);
  }
  SUBCASE("closes under an accept, and frees its port") {
    const both_ends ends = co_await meet(world, door);
    // NOLINTNEXTLINE(cppcoreguidelines-avoid-capturing-lambda-coroutines): it outlives its task.
    const auto close = [&]() -> task<> {
      door.close();
      co_return;
    };
    check_error(std::get<0>(co_await when_all(as_result(door.accept()), close())),
                errc::peer_closed, -1, "closed");
    check_error(co_await as_result(connect(world, address, password)), errc::peer_failed,
                server_rank, address);
    co_await when_all(use_everything(ends.at_server), use_everything(ends.at_client));
    co_await check_it_works(world, co_await listen(world, address, password));
  }
  SUBCASE("closes with its last handle, on the clients that wait") {
    const comm server = co_await connect(world, address, password);
    door = {};
    check_error(co_await as_result(server.recv(server_rank, data_tag)), errc::peer_closed,
                server_rank);
  }
  SUBCASE("names what is wrong with its arguments") {
    for (const std::string& bad : {address, std::string("127.0.0.1"), std::string("::1:0"),
                                   std::string("127.0.0.1:65536"), std::string(":0")}) {
      check_error(co_await as_result(listen(world, bad, password)), errc::invalid_argument, -1,
                  bad);
    }
    check_error(co_await as_result(listen(world, any_port, "")), errc::invalid_argument, -1,
                "secret");
    check_error(co_await as_result(connect(comm(), address, password)), errc::invalid_argument);
    check_error(co_await as_result(listener().accept()), errc::invalid_argument);
    check_error(co_await as_result(disconnect(world)), errc::invalid_argument);
  }
}

TASK_TEST("a client") {
  const mute_server server;
  SUBCASE("can give up on a server that does not answer") {
    check_error(co_await as_result(with_timeout(connect(world, server.address, password), 5ms)),
                errc::timed_out, -1, server.address);
  }
  SUBCASE("refuses another version") {
    const auto both = co_await when_all(as_result(connect(world, server.address, password)),
                                        answer_with(server, {.version = 999}));
    check_error(std::get<0>(both), errc::handshake_refused, server_rank, "version 999");
  }
}

asio::awaitable<void> greet_under_asio(runtime& rt, int& got) {
  const auto token = asio::use_awaitable;
  const listener door = co_await async(rt, listen(rt.world(), any_port, password), token);
  const comm server = co_await async(rt, connect(rt.world(), door.address(), password), token);
  comm client = co_await async(rt, door.accept(), token);
  co_await async(rt, client.send(client_rank, data_tag, 7), token);
  client = comm();
  co_await async(rt, server.recv(server_rank, data_tag, got), token);
  check_error(co_await async(rt, as_result(server.barrier()), token), errc::peer_closed,
              server_rank);
}

TEST_CASE("services work under Asio, and their handles may outlive the runtime") {
  listener door;
  both_ends ends;
  runtime rt;
  door = rt.block_on(listen(rt.world(), any_port, password));
  ends = rt.block_on(meet(rt.world(), door));
  asio::io_context io;
  int got = 0;
  asio::co_spawn(io, greet_under_asio(rt, got),
                 [](const std::exception_ptr& thrown) { CHECK_FALSE(thrown); });
  io.run();
  CHECK(got == 7);
}

// Jobs of different sizes have different credit windows and rings.
JOB_TEST("the ranks of a job can serve each other beside their job", .ranks = {3}) {
  const listener door = co_await listen(world, any_port, password);
  const int next = (world.rank() + 1) % world.size();
  const std::string own_address = door.address();
  const auto passed =
      co_await when_all(world.send(next, data_tag, own_address), world.recv(any_source, data_tag));
  const std::span<const char> address = std::get<1>(passed).as<char>();
  const comm server = co_await connect(world, {address.begin(), address.end()}, password);
  const comm client = co_await door.accept();
  co_await when_all(use_everything(server), use_everything(client));
  co_await when_all(disconnect(server), disconnect(client));
}

void set_loopback(bool up) {
  const unique_fd control(::socket(AF_INET, SOCK_DGRAM, 0));
  ifreq request{};
  std::string_view("lo").copy(request.ifr_name, 2);
  request.ifr_flags = up ? IFF_UP : 0;
  REQUIRE(::ioctl(control.get(), SIOCSIFFLAGS, &request) == 0);
}

task<> lose_the_network(comm world) {
  const listener door = co_await listen(world, any_port, password);
  const both_ends ends = co_await meet(world, door);
  co_await ends.at_server.connect(client_rank);
  const mute_server busy;
  // A server that does not accept for longer than `peer_timeout` is not dead.
  check_error(co_await as_result(with_timeout(connect(world, busy.address, password), 3200ms)),
              errc::timed_out);
  const buffer sent = pattern(64 * mib);
  buffer received(sent.size());
  // NOLINTNEXTLINE(cppcoreguidelines-avoid-capturing-lambda-coroutines): it outlives its task.
  const auto cut = [&]() -> task<> {
    while (!has_pattern(std::span(received).first(8))) {
      co_await yield();
    }
    set_loopback(false);
  };
  const auto endings =
      co_await when_all(as_result(ends.at_client.send(server_rank, data_tag, sent)),
                        as_result(ends.at_server.recv(client_rank, data_tag, received)), cut());
  check_error(std::get<0>(endings), errc::peer_failed, server_rank, "fallen silent");
  check_error(std::get<1>(endings), errc::peer_failed, client_rank, "fallen silent");

  std::ranges::copy(blank(sent.size()), received.begin());
  set_loopback(true);
  co_await check_it_works(world, door);
  co_await sleep_for(4s);  // TCP has backed off that far.
  CHECK(is_blank(received));
}

RANK_TEST("a transfer with a silent host fails, and does not go on when it is back" * slow(),
          .ranks = {1}) {
  ::unsetenv("COFAB_DIRECTORY");
  REQUIRE(::unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0);
  set_loopback(true);
  runtime rt({.workers = 1, .shared_memory = false, .peer_timeout = 3s});
  rt.block_on(lose_the_network(rt.world()));
}

}  // namespace
}  // namespace cofab::test
