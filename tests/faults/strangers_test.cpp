// Processes without the job's secret. Each test attacks only its own job, on this host.

#include "core/engine/records.hpp"
#include "core/settings.hpp"
#include "fabric/bootstrap/directory_protocol.hpp"
#include "fabric/ofi/post.hpp"
#include "rma/records.hpp"
#include "support/checks.hpp"
#include "support/system.hpp"
#include "support/variable.hpp"

#include <fmt/core.h>
#include <netinet/in.h>
#include <rdma/fi_rma.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

namespace cofab::test {
namespace {

using namespace fabric::directory_protocol;
using fabric::bytes_of;
using fabric::unique_fd;

bool on_shared_memory() { return expected_transport() == "shared memory"; }

unique_fd call_launcher() {
  unique_fd call = fabric::connect_locally(std::getenv(address_variable), SOCK_SEQPACKET);
  REQUIRE(call);
  return call;
}

packet request(kind what, std::uint32_t rank, std::string_view secret) {
  packet made{.what = what, .rank = rank, .text = {}};
  made.proof = made.expected_proof(fabric::secret(secret));
  return made;
}

/// The kinds of the answers, up to the launcher's hanging up.
std::vector<kind> answers_to(fabric::bytes words) {
  const unique_fd call = call_launcher();
  ::send(call.get(), words.data(), words.size(), MSG_NOSIGNAL);
  std::vector<kind> heard;
  for (packet answer; ::recv(call.get(), &answer, sizeof answer, 0) > 0;) {
    heard.push_back(answer.what);
  }
  return heard;
}

void join_as_another_user() {
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    const packet join = request(kind::join, 1, std::getenv(secret_variable));
    ::_exit(::setuid(65534) == 0 && !answers_to(bytes_of(join)).empty() ? 1 : 0);
  }
  int status = -1;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}

RANK_TEST("strangers at the launcher learn nothing, take no rank's place, and stall nobody" *
          doctest::skip(!on_shared_memory())) {
  std::vector<unique_fd> silent(200);
  if (this_rank() == 1) {
    std::ranges::generate(silent, call_launcher);
    const std::vector refusal{kind::refused};
    for (const kind what : {kind::join, kind::look_up, kind::leave}) {
      for (const std::uint32_t rank : {0U, 1U, ~0U}) {
        CHECK(answers_to(bytes_of(request(what, rank, "another job"))) == refusal);
      }
    }
    CHECK(answers_to(pattern(5000)) == refusal);
    if (::geteuid() == 0) {
      join_as_another_user();
    }
    announce("attacked");
  }
  block_until("attacked");
  with_runtime([](comm world) { return check_exchange(world, 1 - world.rank()); });
}

std::string command_line_of(pid_t process) {
  std::ostringstream text;
  text << std::ifstream(fmt::format("/proc/{}/cmdline", process)).rdbuf();
  return text.str();
}

/// Rank 0 has printed the secret once, on purpose.
void check_secret_kept(const outcome& ended) {
  constexpr std::string_view lead = "printed: ";
  REQUIRE(contains(ended.out, lead));
  const std::string secret = ended.out.substr(ended.out.find(lead) + lead.size(), 16);
  CHECK(ended.status == 3);
  CHECK(occurrences(ended.err, "does not hold the job's secret") == 2);
  CHECK(contains(ended.err, "cofab: rank "));
  CHECK(occurrences(ended.out + ended.err, secret) == 1);
}

RANK_TEST("the secret is in no command line, socket name, log or error" *
              doctest::skip(!on_shared_memory()),
          .verdict = check_secret_kept) {
  const std::string secret = std::getenv(secret_variable);
  REQUIRE(secret.size() >= 32);
  if (this_rank() == 0) {
    fmt::print("printed: {}\n", secret);
  }
  {
    const variable nearly(secret_variable, (secret + '0').c_str());
    CHECK(run([](comm) -> task<> { co_return; }) == 1);
  }
  with_runtime([](comm world) -> task<> {
    co_await world.barrier();
    std::cout << command_line_of(::getpid()) << command_line_of(::getppid()) << '\n';
    for (const open_socket& each : open_sockets()) {
      std::cout.write(reinterpret_cast<const char*>(&each.address), each.address_size) << '\n';
    }
  });
  std::fflush(stdout);
  announce(std::to_string(this_rank()));
  block_until(std::to_string(1 - this_rank()));
  ::_exit(3);
}

/// Where this rank's libfabric endpoint listens.
sockaddr_in own_port() {
  std::vector<open_socket> sockets = open_sockets();
  std::erase_if(sockets, [](const open_socket& each) {
    return !each.listening || each.address.ss_family != AF_INET;
  });
  REQUIRE(sockets.size() == 1);
  const auto address = detail::read_from<sockaddr_in>(bytes_of(sockets.front().address));
  REQUIRE(address.sin_addr.s_addr == htonl(INADDR_LOOPBACK));
  return address;
}

/// An endpoint that has had no handshake.
class intruder {
 public:
  explicit intruder(const sockaddr_in& target)
      : port_(fabric::choose_provider(detail::network_settings_of(detail::validated({}))), {}) {
    fabric::offer theirs = port_.describe(*port_.get());
    std::memcpy(theirs.address.data(), &target, sizeof target);
    target_ = port_.add_peer(theirs);
  }

  task<bool> send(fabric::bytes data) {
    return finish([=, this] {
      return fi_send(port_.get(), data.data(), data.size(), nullptr, target_, &context_);
    });
  }

  task<bool> read(std::span<std::byte> data, std::uint64_t key) {
    return finish([=, this] {
      return fi_read(port_.get(), data.data(), data.size(), nullptr, target_, 0, key, &context_);
    });
  }

 private:
  /// Yields whether it succeeded.
  task<bool> finish(std::function<ssize_t()> start) {
    ssize_t status = -FI_EAGAIN;
    for (; (status = start()) == -FI_EAGAIN; fi_cq_read(port_.completions(), nullptr, 0)) {
      co_await sleep_for(200us);
    }
    fi_cq_err_entry entry{};
    while (status == 0 && (status = fi_cq_read(port_.completions(), &entry, 1)) == -FI_EAGAIN) {
      status = 0;
      co_await sleep_for(200us);
    }
    if (status == -FI_EAVAIL) {
      fi_cq_readerr(port_.completions(), &entry, 0);
    }
    co_return status == 1;
  }

  fabric::ofi::endpoint port_;
  fi_addr_t target_ = 0;
  fi_context2 context_{};
};

/// It poses as rank 1, and has all right but the token: a message, and a put to the first window.
struct forged_frame {
  using record_header = detail::record_header;

  fabric::ofi::frame_header header;
  record_header message = record_header::make(detail::record_kind::eager, 0, 0, data_tag.value);
  record_header put =
      record_header::make(static_cast<detail::record_kind>(detail::window_record::put), 8, 6);
  std::uint64_t value = 666;
};

task<> forge_frames(intruder& stranger) {
  // Frame numbers start 101 below the wrap.
  for (std::uint32_t sequence = ~0U - 100; sequence != ~0U - 60; ++sequence) {
    const forged_frame frame{
        {.token = 0, .slot = 1, .sequence = sequence, .expected = 0, .what = {}}};
    const bool sent = co_await stranger.send(bytes_of(frame));
    CHECK(sent);
  }
  for (const std::size_t size : {std::size_t{1}, std::size_t{24}, 8 * kib}) {
    const buffer garbage = pattern(size);
    co_await stranger.send(garbage);
  }
}

task<> guess_keys(intruder& stranger) {
  for (std::uint64_t key = 0; key < 3; ++key) {
    buffer stolen = blank(8);
    const bool read = co_await stranger.read(stolen, key);
    CHECK_FALSE(read);
    CHECK(is_blank(stolen));
  }
}

unique_fd connect_to(const sockaddr_in& target) {
  unique_fd call(::socket(AF_INET, SOCK_STREAM, 0));
  REQUIRE(::connect(call.get(), reinterpret_cast<const sockaddr*>(&target), sizeof target) == 0);
  return call;
}

JOB_TEST("a stranger at the libfabric endpoint injects nothing, and reaches no window" *
         doctest::skip(on_shared_memory())) {
  const sockaddr_in target = own_port();
  std::vector<unique_fd> calls;
  SUBCASE("with frames and keys") {}
  SUBCASE("after calls that say nothing") {
    std::generate_n(std::back_inserter(calls), 20, [&] { return connect_to(target); });
  }
  SUBCASE("after garbage on its port") {
    const buffer garbage = pattern(5000);
    ::send(calls.emplace_back(connect_to(target)).get(), garbage.data(), garbage.size(), 0);
  }
  // Large enough to be open to RMA.
  const auto win = co_await window<std::byte>::allocate(world, large);
  if (world.rank() == 0) {
    intruder stranger(target);
    co_await forge_frames(stranger);
    co_await guess_keys(stranger);
  }
  co_await check_exchange(world, 1 - world.rank());
  const auto injected = co_await world.try_probe(any_source, data_tag);
  CHECK_FALSE(injected);
  CHECK(std::ranges::count(win.local(), std::byte{}) == large);
  co_await win.close();
}

}  // namespace
}  // namespace cofab::test
