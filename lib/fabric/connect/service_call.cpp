#include "fabric/connect/service_call.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

namespace cofab::fabric {

using namespace std::chrono_literals;

service_call::service_call(const link_abilities& links, reactor& events, order wanted,
                           std::function<void(handshake&)> on_established,
                           std::function<void(failure)> on_failed)
    : self_(links, client_rank, wanted.shared_secret),
      events_(events),
      order_(std::move(wanted)),
      on_established_(std::move(on_established)),
      on_failed_(std::move(on_failed)) {
  dial();
}

void service_call::dial() {
  dial_ = std::make_unique<tcp_dial>(events_, order_.addresses, order_.patience,
                                     std::bind_front(&service_call::on_dialled, this));
}

void service_call::on_dialled(tcp_dial::outcome dialled) {
  if (dialled.socket) {
    say_hello(std::move(dialled.socket));
  } else {
    fail({errc::peer_failed, "cannot be reached at " + dialled.account});
  }
}

void service_call::say_hello(unique_fd socket) try {
  attempt_ = std::make_unique<handshake>(self_.get(), events_, std::move(socket), server_rank,
                                         self_.get().key, order_.terms);
  attempt_->side_channel().on_ready([this] { hear(); });
} catch (const error& cause) {
  fail(failure_from(cause));
}

void service_call::hear() {
  using enum handshake::outcome;
  const handshake::outcome outcome = attempt_->advance();
  if (outcome == established) {
    const std::unique_ptr<handshake> done = std::move(attempt_);
    std::exchange(on_established_, {})(*done);
  } else if (outcome == refused) {
    fail(attempt_->refusal());
  } else if (outcome == redirected) {
    if (unique_fd socket = connect_locally(attempt_->redirection(), SOCK_STREAM | SOCK_NONBLOCK)) {
      say_hello(std::move(socket));
    } else {
      fail({errc::peer_failed, fmt::format("cannot be reached at its Unix socket ({})",
                                           std::generic_category().message(errno))});
    }
  } else if (outcome == interrupted) {
    call_again();
  }
}

// A crowded server hangs up on some callers.
void service_call::call_again() {
  attempt_.reset();
  const auto now = std::chrono::steady_clock::now();
  first_interruption_ = first_interruption_.value_or(now);
  const std::chrono::nanoseconds tried_for = now - *first_interruption_;
  if (tried_for > order_.patience) {
    fail({errc::handshake_refused, "has hung up on every call for peer_timeout"});
  } else {
    timer_ = events_.after(std::clamp<std::chrono::nanoseconds>(tried_for / 2, 1ms, 200ms),
                           [this] { dial(); });
  }
}

void service_call::fail(failure why) {
  attempt_.reset();
  std::exchange(on_failed_, {})(std::move(why));
}

}  // namespace cofab::fabric
