// Handshakes that go wrong. Before it polls, a rank can take a call off its own listening socket
// and answer it by hand.

#include "fabric/connect/greeting.hpp"
#include "fabric/posix.hpp"
#include "support/checks.hpp"
#include "support/system.hpp"

#include <poll.h>

#include <cstdlib>

namespace cofab::test {
namespace {

using fabric::bytes_of;
using fabric::greeting;
using fabric::unique_fd;

open_socket own_listener() {
  std::vector<open_socket> sockets = open_sockets();
  std::erase_if(sockets, [](const open_socket& each) {
    return !each.listening || each.address.ss_family != AF_UNIX ||
           std::string_view(reinterpret_cast<const sockaddr_un&>(each.address).sun_path + 1)
               .starts_with("cofab-inspect-");
  });
  REQUIRE(sockets.size() == 1);
  return sockets.front();
}

unique_fd intercept_call() {
  pollfd ringing{own_listener().descriptor, POLLIN, 0};
  REQUIRE(::poll(&ringing, 1, -1) == 1);
  return unique_fd(::accept(ringing.fd, nullptr, nullptr));
}

unique_fd call_oneself() {
  const open_socket listener = own_listener();
  unique_fd call(::socket(AF_UNIX, SOCK_STREAM, 0));
  REQUIRE(::connect(call.get(), reinterpret_cast<const sockaddr*>(&listener.address),
                    listener.address_size) == 0);
  return call;
}

void say(const unique_fd& call, fabric::bytes words) {
  REQUIRE(::send(call.get(), words.data(), words.size(), MSG_NOSIGNAL) == std::ssize(words));
}

greeting hear(const unique_fd& call) {
  greeting heard;
  REQUIRE(::recv(call.get(), &heard, sizeof heard, MSG_WAITALL) == sizeof heard);
  return heard;
}

greeting signed_greeting(std::uint32_t from, std::uint32_t to, std::string_view secret,
                         const fabric::signature& previous = {}) {
  greeting made;
  made.from = from;
  made.to = to;
  made.shared_memory = 1;
  made.proof = made.expected_proof(fabric::secret(secret), previous);
  return made;
}

const char* job_secret() { return std::getenv("COFAB_SECRET"); }

task<> expect_refusal(comm world, int peer, std::string_view text) {
  check_error(co_await as_result(world.connect(peer)), errc::handshake_refused, peer, text);
  check_error(co_await as_result(world.send(peer, data_tag, 1)), errc::handshake_refused, peer);
  co_await check_exchange(world, world.rank());
}

/// Rank 0 calls, and rank 1 gives the answer that `forge` makes of the hello.
void check_answer_refused(greeting (*forge)(const greeting& hello), std::string_view text) {
  runtime member({.workers = 1});
  if (this_rank() == 0) {
    member.block_on(expect_refusal(member.world(), 1, text));
    announce("refused");
    return;
  }
  const unique_fd call = intercept_call();
  say(call, bytes_of(forge(hear(call))));
  block_until("refused");
}

RANK_TEST("a rank refuses a wrong answer, and says why") {
  SUBCASE("another secret") {
    check_answer_refused(
        [](const greeting& hello) { return signed_greeting(1, 0, "another job", hello.proof); },
        "secret");
  }
  SUBCASE("one that was signed for another call") {
    check_answer_refused([](const greeting&) { return signed_greeting(1, 0, job_secret()); },
                         "secret");
  }
  SUBCASE("its own hello") {
    check_answer_refused([](const greeting& hello) { return hello; }, "secret");
  }
  SUBCASE("another version") {
    check_answer_refused(
        [](const greeting&) {
          return greeting{.opening = {.version = 999}, .reason = {}, .terms = {}};
        },
        "version 999");
  }
  SUBCASE("another protocol") {
    check_answer_refused(
        [](const greeting&) {
          return greeting{.opening = {.magic = {'H', 'T', 'T', 'P'}}, .reason = {}, .terms = {}};
        },
        "protocol");
  }
}

RANK_TEST("an attempt that is cut off before or during the answer is made again") {
  runtime member({.workers = 1});
  if (this_rank() == 1) {
    intercept_call();
    const unique_fd second = intercept_call();
    say(second, bytes_of(hear(second)).first(20));
  }
  member.block_on(check_exchange(member.world(), 1 - this_rank()));
}

task<> await_hang_up(const unique_fd& call) {
  pollfd watch{call.get(), POLLRDHUP, 0};
  while (::poll(&watch, 1, 0) == 0) {
    co_await sleep_for(1ms);
  }
}

JOB_TEST("a stranger at a rank's socket does not disturb the job") {
  const auto self = static_cast<std::uint32_t>(world.rank());
  const std::uint32_t peer = 1 - self;
  std::vector<unique_fd> calls;
  calls.push_back(call_oneself());
  const unique_fd& call = calls.front();

  SUBCASE("garbage") {
    say(call, pattern(5000));
    co_await await_hang_up(call);
  }
  SUBCASE("a hello with another secret") {
    say(call, bytes_of(signed_greeting(peer, self, "another job")));
    co_await await_hang_up(call);
    CHECK(hear(call).proof == fabric::signature{});
  }
  SUBCASE("a hello from a rank that does not exist") {
    say(call, bytes_of(signed_greeting(1000, self, job_secret())));
    co_await await_hang_up(call);
  }
  SUBCASE("a hello in another version") {
    say(call, bytes_of(fabric::preamble{.version = 999}));
    co_await await_hang_up(call);
  }
  SUBCASE("half a hello") { say(call, bytes_of(greeting{}).first(30)); }
  SUBCASE("many callers that say nothing") {
    while (calls.size() < 100) {
      calls.push_back(call_oneself());
    }
  }
  co_await check_exchange(world, static_cast<int>(peer));
}

RANK_TEST("a process without the job's secret cannot join") {
  if (this_rank() == 1) {
    const std::string secret = job_secret();
    ::setenv("COFAB_SECRET", "another job", 1);
    check_error(outcome_of([] { const runtime stranger; }), errc::handshake_refused, -1, "secret");
    ::setenv("COFAB_SECRET", secret.c_str(), 1);
  }
  with_runtime([](comm world) { return check_exchange(world, 1 - world.rank()); });
}

task<> meet_over_libfabric(comm world) {
  const int peer = 1 - world.rank();
  co_await world.connect(peer);
  CHECK(world.transport(peer).starts_with("libfabric"));
  co_await check_exchange(world, peer);
}

RANK_TEST("ranks with different settings") {
  const int peer = 1 - this_rank();
  SUBCASE("use libfabric if either has shared memory off") {
    for (const int without : {0, 1}) {
      runtime member({.shared_memory = this_rank() != without});
      member.block_on(meet_over_libfabric(member.world()));
    }
  }
  SUBCASE("are refused if their providers differ") {
    runtime member({.provider = this_rank() == 0 ? "tcp" : "shm", .shared_memory = false});
    member.block_on(expect_refusal(member.world(), peer, "provider"));
    announce(std::to_string(this_rank()));
    const std::string other = std::to_string(peer);
    member.block_on(serve_until(other));
  }
}

}  // namespace
}  // namespace cofab::test
