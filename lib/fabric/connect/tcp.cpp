#include "fabric/connect/tcp.hpp"

#include <cofab/error.hpp>

#include <fmt/core.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <span>

namespace cofab::fabric {
namespace {

using namespace std::chrono_literals;

constexpr auto head_start = 25ms;

/// A refusal is most likely the peer's own host speaking, so other addresses get only this long.
constexpr auto wait_after_refusal = 400ms;

void set_option(int socket, int level, int name, int value) noexcept {
  setsockopt(socket, level, name, &value, sizeof value);
}

unique_fd tcp_socket(const ip_address& address) noexcept {
  return unique_fd(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

/// 0 once connected, EINPROGRESS until then, or why it failed.
int progress_of(const unique_fd& socket) noexcept {
  pollfd writable{socket.get(), POLLOUT, 0};
  if (poll(&writable, 1, 0) <= 0) {
    return EINPROGRESS;
  }
  int problem = 0;
  socklen_t size = sizeof problem;
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &problem, &size);
  return problem;
}

}  // namespace

unique_fd listen_on(const ip_address& local) {
  unique_fd listener = tcp_socket(local);
  checked(listener.get(), "opening a TCP socket");
  set_option(listener.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (local.family() == AF_INET6) {
    set_option(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  }
  const std::string doing = "listening on " + local.str();
  checked(bind(listener.get(), local.get(), local.size()), doing);
  checked(listen(listener.get(), SOMAXCONN), doing);
  return listener;
}

unique_fd accept_from(int listener, std::chrono::nanoseconds patience) noexcept {
  unique_fd accepted(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (accepted) {
    watch_for_silence(accepted.get(), patience);
  }
  return accepted;
}

void watch_for_silence(int socket, std::chrono::nanoseconds patience) noexcept {
  // The kernel probes in whole seconds, and its timers may be late by an eighth.
  constexpr std::chrono::seconds longest{std::numeric_limits<int>::max() / 1000};
  const auto seconds = static_cast<int>(
      std::clamp(std::chrono::floor<std::chrono::seconds>(patience / 4 * 3), 2s, longest).count());
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, std::clamp(seconds / 3, 1, 3600));
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000);
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
}

tcp_dial::tcp_dial(reactor& events, const std::vector<ip_address>& targets,
                   std::chrono::nanoseconds patience, std::function<void(outcome)> on_end)
    : events_(events), patience_(patience), on_end_(std::move(on_end)) {
  for (const ip_address& target : targets) {
    attempts_.push_back({target});
  }
  if (!attempts_.empty()) {
    start_next();
  }
  timer_ = events_.after(attempts_.empty() || attempts_[0].problem != 0 ? 0ms : head_start,
                         [this] { review(); });
}

void tcp_dial::start_next() {
  attempt& next = attempts_[started_++];
  deadline_ = clock::now() + std::min<std::chrono::nanoseconds>(patience_ / 4 * 3, 24h);
  next.socket = tcp_socket(next.target);
  if (!next.socket || (connect(next.socket.get(), next.target.get(), next.target.size()) != 0 &&
                       errno != EINPROGRESS)) {
    next.problem = errno;
    return;
  }
  try {
    next.watch = events_.watch(next.socket.get(), [this] { review(); }, EPOLLOUT);
  } catch (const error&) {
    next.problem = ENOMEM;
  }
}

void tcp_dial::review() {
  bool waiting = false;
  for (attempt& each : std::span(attempts_).first(started_)) {
    const int progress = each.problem != 0 ? each.problem : progress_of(each.socket);
    if (progress == 0) {
      each.watch.reset();
      watch_for_silence(each.socket.get(), patience_);
      finish(std::move(each.socket));
      return;
    }
    if (progress == EINPROGRESS) {
      waiting = true;
    } else {
      each.watch.reset();
      each.problem = progress;
      refused_ |= progress == ECONNREFUSED;
    }
  }
  const auto now = clock::now();
  if (refused_) {
    deadline_ = std::min(deadline_, now + wait_after_refusal);
  }
  if (started_ < attempts_.size()) {
    start_next();
    timer_ = events_.after(head_start, [this] { review(); });
  } else if (waiting && now < deadline_) {
    timer_ = events_.after(deadline_ - now, [this] { review(); });
  } else {
    finish({});
  }
}

void tcp_dial::finish(unique_fd socket) {
  outcome ended{std::move(socket), refused_, {}};
  for (const attempt& each : attempts_) {
    ended.account += fmt::format(
        "{}{} ({})", ended.account.empty() ? "" : ", ", each.target.str(),
        each.problem != 0 ? std::generic_category().message(each.problem) : "no answer");
  }
  timer_.reset();
  attempts_.clear();
  std::exchange(on_end_, {})(std::move(ended));
}

}  // namespace cofab::fabric
