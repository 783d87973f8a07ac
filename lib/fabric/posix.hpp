#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace cofab::fabric {

/// Throws `errno` as a `cofab::error` that names `what`.
[[noreturn]] void throw_system_error(std::string_view what);

inline int checked(int status, std::string_view what) {
  if (status < 0) {
    throw_system_error(what);
  }
  return status;
}

class unique_fd {
 public:
  unique_fd() = default;
  explicit unique_fd(int fd) noexcept : fd_(fd) {}
  unique_fd(unique_fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}

  unique_fd& operator=(unique_fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }

  ~unique_fd() {
    if (fd_ >= 0) {
      close(fd_);
    }
  }

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// Zeroed memory that has no name, so that nothing outlives the processes that hold it.
unique_fd make_shared_memory(const char* label, std::size_t size);

/// The whole of a descriptor from `make_shared_memory`.
class mapping {
 public:
  explicit mapping(const unique_fd& memory);
  ~mapping();
  mapping(const mapping&) = delete;
  mapping& operator=(const mapping&) = delete;

  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

 private:
  std::byte* data_;
  std::size_t size_;
};

/// A listening, non-blocking Unix socket with a random name and no file.
class local_listener {
 public:
  explicit local_listener(int type);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }

  /// The next connection from this user, or none with `errno` set.
  unique_fd accept() noexcept;

 private:
  std::string name_;
  unique_fd socket_;
};

/// Listens, without blocking, on a Unix socket that has no file. Returns none with `errno` set.
unique_fd listen_locally(std::string_view name, int type) noexcept;

/// Connects to a `local_listener`, or returns none with `errno` set.
unique_fd connect_locally(std::string_view name, int type) noexcept;

ucred credentials_of_peer(int socket) noexcept;

}  // namespace cofab::fabric
