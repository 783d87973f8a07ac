#include "core/inspect/answering.hpp"

#include <cerrno>

namespace cofab::detail {

answering_service::answering_service(fabric::reactor& events, const endpoint& self,
                                     std::function<std::string()> answer)
    : events_(events),
      answer_(std::move(answer)),
      listener_(fabric::listen_locally(self.name(), SOCK_STREAM)) {
  if (listener_) {
    listen();
  }
}

void answering_service::listen() {
  listening_ = events_.watch(listener_.get(), [this] { accept_callers(); });
}

void answering_service::accept_callers() noexcept try {
  using namespace std::chrono_literals;
  // Neither callers that never read nor a stream of new ones can take much from the rank.
  constexpr std::size_t most_callers = 16;
  std::shared_ptr<const std::string> text;
  for (std::size_t count = 0; count < most_callers; ++count) {
    fabric::unique_fd socket(
        accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      if (errno != EAGAIN) {  // Out of descriptors: the callers wait in the kernel's queue.
        listening_ = events_.after(100ms, [this] { listen(); });
      }
      return;
    }
    // One that is readable has given up while this rank computed.
    char unused = 0;
    if (fabric::credentials_of_peer(socket.get()).uid != geteuid() ||
        recv(socket.get(), &unused, 1, 0) >= 0) {
      continue;
    }
    if (!text) {
      text = std::make_shared<const std::string>(answer_());
    }
    if (replies_.size() == most_callers) {
      replies_.pop_front();
    }
    write(replies_.insert(replies_.end(), {std::move(socket), text}));
  }
} catch (const std::exception&) {
  // For lack of memory. The caller goes without, and the program goes on.
  replies_.clear();
}

void answering_service::write(std::list<reply>::iterator next) {
  const std::string_view rest = std::string_view(*next->text).substr(next->written);
  const ssize_t size = send(next->socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
  if (size == std::ssize(rest) || (size < 0 && errno != EAGAIN)) {
    // Closing alone would go unnoticed while a forked child holds a copy.
    shutdown(next->socket.get(), SHUT_RDWR);
    replies_.erase(next);
    return;
  }
  next->written += static_cast<std::size_t>(std::max<ssize_t>(size, 0));
  if (!next->watch) {
    next->watch = events_.watch(next->socket.get(), [this, next] { write(next); }, EPOLLOUT);
  }
}

}  // namespace cofab::detail
