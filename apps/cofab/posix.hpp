#pragma once

#include "fabric/posix.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <climits>
#include <span>
#include <system_error>

namespace cofab::command {

using clock = std::chrono::steady_clock;
inline constexpr clock::time_point never = clock::time_point::max();

/// Passes on the result of a system call, or throws its error.
inline int checked(int result, const char* what) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), what);
  }
  return result;
}

using fabric::unique_fd;

struct pipe_ends {
  unique_fd reader;
  unique_fd writer;
};

inline pipe_ends open_pipe() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "cannot open a pipe");
  return {unique_fd(ends[0]), unique_fd(ends[1])};
}

/// Raises the limit on open files as far as it goes, and returns it.
inline rlim_t allow_all_descriptors() noexcept {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_max;
}

inline void poll_until(std::span<pollfd> watched, clock::time_point deadline) noexcept {
  const auto now = clock::now();
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(std::max(deadline, now) - now);
  ::poll(watched.data(), watched.size(), left.count() > INT_MAX ? -1 : int(left.count()));
}

constexpr int status_for_signal(int signal) noexcept { return 128 + signal; }

/// What a shell would report for this result of `waitpid`.
constexpr int shell_status(int wait_status) noexcept {
  return WIFSIGNALED(wait_status) ? status_for_signal(WTERMSIG(wait_status))
                                  : WEXITSTATUS(wait_status);
}

}  // namespace cofab::command
