#include "sched/sleeper.hpp"

#include <poll.h>

#include <cerrno>

namespace cofab::detail {

sleeper::~sleeper() {
  if (state_ == ring_state::open) {
    io_uring_queue_exit(&ring_);
  }
}

void sleeper::sleep(int descriptor, std::chrono::nanoseconds limit) noexcept {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(limit);
  const timespec span{seconds.count(), (limit - seconds).count()};
  const timespec* timeout = limit == std::chrono::nanoseconds::max() ? nullptr : &span;

  if (state_ == ring_state::unopened) {
    state_ = io_uring_queue_init(2, &ring_, 0) == 0 ? ring_state::open : ring_state::denied;
  }
  if (state_ == ring_state::open) {
    if (sleep_in_ring(descriptor, timeout)) {
      return;
    }
    io_uring_queue_exit(&ring_);
    state_ = ring_state::denied;
  }
  pollfd watched{descriptor, POLLIN, 0};
  ppoll(&watched, 1, timeout, nullptr);
}

// Nothing stays armed afterwards: a late completion would interrupt the program's own system calls.
bool sleeper::sleep_in_ring(int descriptor, const timespec* limit) noexcept {
  io_uring_sqe* readable = io_uring_get_sqe(&ring_);
  io_uring_prep_poll_add(readable, descriptor, POLLIN);
  unsigned expected = 1;
  __kernel_timespec timeout{};
  if (limit != nullptr) {
    timeout = {limit->tv_sec, limit->tv_nsec};
    io_uring_sqe_set_flags(readable, IOSQE_IO_LINK);
    io_uring_prep_link_timeout(io_uring_get_sqe(&ring_), &timeout, 0);
    ++expected;
  }
  while (io_uring_cq_ready(&ring_) < expected) {
    const int status = io_uring_submit_and_wait(&ring_, expected);
    if (status < 0 && status != -EINTR) {
      return false;
    }
  }
  io_uring_cq_advance(&ring_, expected);
  return true;
}

}  // namespace cofab::detail
