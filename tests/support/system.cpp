#include "support/system.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace cofab::test {
namespace {

void deny(unsigned call) {
  std::array<sock_filter, 4> filter{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{filter.size(), filter.data()};
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    throw std::system_error(errno, std::generic_category(), "installing a seccomp filter");
  }
  if (::syscall(call, 0, 0, 0, 0, 0, 0) != -1 || errno != EPERM) {
    throw std::runtime_error("a seccomp filter has no effect");
  }
}

}  // namespace

void deny_cross_process_copies() {
  deny(SYS_process_vm_readv);
  deny(SYS_process_vm_writev);
}

void deny_io_uring() {
  deny(SYS_io_uring_setup);
  deny(SYS_io_uring_enter);
}

std::chrono::nanoseconds processor_time() {
  timespec used{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

std::vector<open_socket> open_sockets() {
  std::vector<open_socket> sockets;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    open_socket found{.descriptor = std::stoi(entry.path().filename())};
    int listening = 0;
    socklen_t size = sizeof listening;
    if (::getsockopt(found.descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) == 0) {
      found.listening = listening != 0;
      ::getsockname(found.descriptor, reinterpret_cast<sockaddr*>(&found.address),
                    &found.address_size);
      sockets.push_back(found);
    }
  }
  return sockets;
}

std::vector<std::string> mappings() {
  std::vector<std::string> lines;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    lines.push_back(line);
  }
  return lines;
}

}  // namespace cofab::test
