#include "fabric/connect/channel.hpp"

#include <poll.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>

namespace cofab::fabric {
namespace {

constexpr std::size_t most_descriptors = 4;

struct alignas(cmsghdr) control_buffer {
  std::array<char, CMSG_SPACE(most_descriptors * sizeof(int))> space{};
};

}  // namespace

channel::channel(reactor& events, unique_fd socket)
    : socket_(std::move(socket)),
      own_address_(ip_address::of_socket(socket_.get())),
      peer_address_(ip_address::of_peer(socket_.get())),
      pid_(credentials_of_peer(socket_.get()).pid),
      process_(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0))),
      exit_signalled_(!process_ && errno == ESRCH) {
  const auto notify = [this] { reactor::callback{handler_}(); };
  socket_watch_ = events.watch(socket_.get(), notify);
  if (process_) {
    process_watch_ = events.watch(process_.get(), [this, notify] {
      exit_signalled_ = peer_has_exited();
      notify();
    });
  } else if (exit_signalled_) {
    process_watch_ = events.after({}, notify);
  }
}

// Closing alone would go unnoticed while a forked child holds a copy.
channel::~channel() { shutdown(socket_.get(), SHUT_RDWR); }

bool channel::send(bytes message, std::span<const unique_fd> descriptors) noexcept {
  iovec data{const_cast<std::byte*>(message.data()), message.size()};
  control_buffer control;
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  if (!descriptors.empty()) {
    static_assert(sizeof(unique_fd) == sizeof(int));
    header.msg_control = &control;
    header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), static_cast<const void*>(descriptors.data()),
                descriptors.size_bytes());
  }
  const ssize_t count = sendmsg(socket_.get(), &header, MSG_NOSIGNAL);
  if (count < 0) {
    note_error(errno);
  }
  return count == std::ssize(message);
}

// Only the first call after the silence gets to hear of it.
void channel::note_error(int number) noexcept {
  fell_silent_ |=
      number == ETIMEDOUT || number == EHOSTUNREACH || number == ENETUNREACH || number == EHOSTDOWN;
}

bool channel::fill(std::size_t size) {
  while (buffer_.size() < size && !closed_) {
    const std::size_t had = buffer_.size();
    buffer_.resize(size);
    iovec data{buffer_.data() + had, size - had};
    control_buffer control;
    msghdr header{nullptr, 0, &data, 1, &control, sizeof control, 0};
    const ssize_t count = recvmsg(socket_.get(), &header, MSG_CMSG_CLOEXEC);
    buffer_.resize(had + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    if (count <= 0) {
      note_error(count < 0 ? errno : 0);
      closed_ = count == 0 || errno != EAGAIN || exit_signalled_;
      break;
    }
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights && rights->cmsg_type == SCM_RIGHTS) {
      std::array<int, most_descriptors> received{};
      const std::size_t length = rights->cmsg_len - CMSG_LEN(0);
      std::memcpy(received.data(), CMSG_DATA(rights), length);
      descriptors_.clear();
      for (const int descriptor : std::span(received).first(length / sizeof(int))) {
        descriptors_.emplace_back(descriptor);
      }
    }
  }
  return buffer_.size() >= size;
}

std::vector<unique_fd> channel::consume() noexcept {
  buffer_.clear();
  return std::exchange(descriptors_, {});
}

void channel::mute() noexcept {
  socket_watch_.reset();
  process_watch_.reset();
}

bool channel::peer_has_exited() const noexcept {
  pollfd exited{process_.get(), POLLIN, 0};
  return poll(&exited, 1, 0) > 0;
}

}  // namespace cofab::fabric
