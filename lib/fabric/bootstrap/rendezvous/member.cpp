#include "fabric/bootstrap/rendezvous/meeting.hpp"
#include "fabric/connect/tcp.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <thread>

namespace cofab::fabric::rendezvous {
namespace {

using namespace std::chrono_literals;

class member {
 public:
  explicit member(meeting terms) : terms_(std::move(terms)) {}

  std::vector<std::string> all_gather(const std::string& mine) {
    deadline_ = clock::now() + terms_.patience;
    try {
      std::optional<message> answer = wire_ ? ask(mine) : call_until_answered(mine);
      if (!answer) {
        throw error(errc::peer_failed, "joining the job: rank 0 ended while the job started", 0);
      }
      if (answer->what == message::kind::verdict) {
        throw error(static_cast<errc>(answer->detail), "joining the job: " + answer->texts.front(),
                    static_cast<int>(answer->rank));
      }
      return std::move(answer->texts);
    } catch (const stranger& why) {
      throw error(errc::handshake_refused,
                  fmt::format("joining the job: the process at {} {}", terms_.place(), why.what()),
                  0);
    }
  }

 private:
  /// The name may lead elsewhere by then.
  static constexpr auto time_for_a_call = 4s;
  /// For the verdict of rank 0, which gives up when we would.
  static constexpr auto time_for_a_verdict = 5s;

  message call_until_answered(const std::string& mine) {
    for (std::chrono::nanoseconds pause = 1ms; clock::now() < deadline_; pause += pause / 2) {
      if (auto answer = call() ? ask(mine) : std::nullopt) {
        return *std::move(answer);
      }
      pause = std::min<std::chrono::nanoseconds>(pause, longest_pause);
      std::this_thread::sleep_for(pause);
    }
    give_up();
  }

  unique_fd dial_locally() {
    unique_fd socket = connect_locally(terms_.socket_name(), SOCK_STREAM | SOCK_NONBLOCK);
    obstacle_ = std::generic_category().message(errno);
    return socket;
  }

  unique_fd dial_by_name() {
    std::vector<ip_address> targets;
    try {
      targets = ip_address::resolve(terms_.place());
    } catch (const error& cause) {
      obstacle_ = fmt::format("resolving MASTER_ADDR: {}", detail::context_of(cause));
      return {};
    }
    reactor events;
    tcp_dial::outcome ended{.socket = {}, .account = "no answer"};
    bool done = false;
    const tcp_dial dial(events, targets, time_for_a_call, [&](tcp_dial::outcome result) {
      ended = std::move(result);
      done = true;
    });
    while (!done && wait_for(events.descriptor(), POLLIN, end_of_call())) {
      events.dispatch();
    }
    // Rank 0 must give up first, or it would take our next call for a second process.
    watch_for_silence(ended.socket.get(), 2 * longest_silence);
    obstacle_ = ended.account;
    return std::move(ended.socket);
  }

  /// Returns whether `wire_` is open.
  bool call() {
    unique_fd socket = terms_.host.empty() ? dial_locally() : dial_by_name();
    if (!socket) {
      return false;
    }
    obstacle_ = "it takes the call, but does not reply";
    wire_.emplace(std::move(socket), terms_);
    const clock::time_point limit = end_of_call();
    while (!wire_->opened() && !wire_->closed() && wait_for(wire_->descriptor(), POLLIN, limit)) {
      wire_->receive();
    }
    return wire_->opened();
  }

  /// Gives nothing if the line closes.
  std::optional<message> ask(const std::string& mine) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - clock::now());
    const auto patience = static_cast<std::uint32_t>(
        std::clamp<std::int64_t>(left.count(), 0, std::numeric_limits<std::uint32_t>::max()));
    wire_->send({message::kind::share, terms_.rank, terms_.size, patience, {mine}}, deadline_);
    do {
      if (auto answer = wire_->receive(); answer || wire_->closed()) {
        return answer;
      }
    } while (wait_for(wire_->descriptor(), POLLIN, deadline_ + time_for_a_verdict));
    give_up();
  }

  [[nodiscard]] clock::time_point end_of_call() const noexcept {
    return std::min(clock::now() + time_for_a_call, deadline_ + longest_pause);
  }

  [[noreturn]] void give_up() const {
    throw error(errc::timed_out,
                fmt::format("joining the job: rank 0 did not answer {} at {} ({})",
                            within_start_timeout(terms_.patience), terms_.place(), obstacle_),
                0);
  }

  meeting terms_;
  std::optional<line> wire_;
  clock::time_point deadline_;
  std::string obstacle_ = "no time to call";
};

}  // namespace

gathering::exchange meet_as_member(meeting terms) {
  return [self = std::make_shared<member>(std::move(terms))](const std::string& mine) {
    return self->all_gather(mine);
  };
}

}  // namespace cofab::fabric::rendezvous
