#pragma once

#include <sys/socket.h>

#include <chrono>
#include <string>
#include <vector>

/// Looks at this process, and restricts it as a container would.
namespace cofab::test {

/// Each makes some system calls fail with EPERM, for good, in this thread and those it starts.
void deny_cross_process_copies();
void deny_io_uring();

std::chrono::nanoseconds processor_time();

struct open_socket {
  int descriptor = -1;
  bool listening = false;
  sockaddr_storage address{};
  socklen_t address_size = sizeof address;
};

std::vector<open_socket> open_sockets();

/// The lines of /proc/self/maps.
std::vector<std::string> mappings();

}  // namespace cofab::test
