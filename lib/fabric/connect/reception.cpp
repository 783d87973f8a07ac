#include "fabric/connect/reception.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

namespace cofab::fabric {
namespace {

using namespace std::chrono_literals;

/// A flood of calls must not keep the process from its work.
constexpr int calls_at_a_time = 32;

}  // namespace

// Strangers must leave the process most of its descriptors.
std::size_t reception::most_callers() noexcept {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::clamp<std::size_t>(descriptors.rlim_cur / 8, 16, 256);
}

reception::reception(const identity& self, reactor& events, int listener, acceptor accept,
                     handler on_greeted)
    : self_(self),
      events_(events),
      listener_(listener),
      accept_(std::move(accept)),
      on_greeted_(std::move(on_greeted)) {
  listen();
}

// Closing alone would go unnoticed while a forked child holds a copy.
reception::~reception() {
  shutdown(listener_, SHUT_RDWR);
  while (accept_()) {
  }
}

void reception::listen() {
  watch_ = events_.watch(listener_, [this] { accept_callers(); });
}

void reception::accept_callers() {
  for (int taken = 0; taken < calls_at_a_time; ++taken) {
    unique_fd socket = accept_();
    if (!socket) {
      if (errno != EAGAIN && errno != ECONNABORTED) {
        // Out of descriptors: the callers wait in the kernel's queue meanwhile.
        watch_ = events_.after(100ms, [this] { listen(); });
      }
      return;
    }
    if (callers_.size() >= most_callers()) {
      callers_.pop_front();
    }
    const auto caller = callers_.insert(
        callers_.end(), std::make_unique<handshake>(self_, events_, std::move(socket)));
    (*caller)->side_channel().on_ready([this, caller] { hear(caller); });
    hear(caller);
  }
}

void reception::hear(caller_list::iterator caller) {
  const handshake::outcome outcome = (*caller)->advance();
  if (outcome == handshake::outcome::pending) {
    return;
  }
  std::unique_ptr<handshake> heard = std::move(*caller);
  callers_.erase(caller);
  if (outcome == handshake::outcome::greeted) {
    on_greeted_(std::move(heard));
  }
}

}  // namespace cofab::fabric
