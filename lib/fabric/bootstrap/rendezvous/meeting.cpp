#include "fabric/bootstrap/rendezvous/meeting.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace cofab::fabric::rendezvous {

using namespace std::chrono_literals;

std::string meeting::socket_name() const { return fmt::format("cofab-rendezvous-{}", port); }

std::string meeting::place() const {
  return host.empty() ? fmt::format("the Unix socket @{}, for ranks on one host", socket_name())
                      : fmt::format("{}:{}", host, port);
}

bool wait_for(int descriptor, short events, clock::time_point deadline) noexcept {
  pollfd watched{descriptor, events, 0};
  for (auto now = clock::now(); now < deadline; now = clock::now()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
    if (poll(&watched, 1, static_cast<int>(std::min(left, 60'000ms).count())) > 0) {
      return true;
    }
  }
  return false;
}

line::line(unique_fd socket, const meeting& terms)
    : socket_(std::move(socket)),
      talk_(terms.key, terms.rank == 0 ? conversation::side::master : conversation::side::member,
            terms.size) {
  write(talk_.opening(), {});
}

std::optional<message> line::receive() {
  std::array<char, 4096> buffer;
  while (true) {
    if (auto heard = talk_.next()) {
      return heard;
    }
    const ssize_t size = TEMP_FAILURE_RETRY(recv(socket_.get(), buffer.data(), buffer.size(), 0));
    if (size <= 0) {
      closed_ = closed_ || size == 0 || errno != EAGAIN;
      return std::nullopt;
    }
    talk_.feed({buffer.data(), static_cast<std::size_t>(size)});
  }
}

void line::send(const message& out, clock::time_point deadline) {
  write(talk_.seal(out), deadline);
}

void line::refuse() { write(conversation::refusal(), {}); }

void line::write(std::string_view rest, clock::time_point deadline) noexcept {
  while (!rest.empty() && !closed_) {
    const ssize_t size =
        TEMP_FAILURE_RETRY(::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL));
    if (size >= 0) {
      rest.remove_prefix(static_cast<std::size_t>(size));
    } else {
      closed_ = errno != EAGAIN || !wait_for(socket_.get(), POLLOUT, deadline);
    }
  }
}

}  // namespace cofab::fabric::rendezvous
