#include "fabric/posix.hpp"

#include "fabric/secret.hpp"

#include <cofab/error.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cerrno>

namespace cofab::fabric {
namespace {

/// Calls `bind` or `connect` with a name in the abstract namespace.
template <class Call>
int with_address(Call call, int socket, std::string_view name) {
  sockaddr_un address{AF_UNIX, {}};
  const std::size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return call(socket, reinterpret_cast<const sockaddr*>(&address),
              static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length));
}

}  // namespace

void throw_system_error(std::string_view what) {
  const int number = errno;
  const bool exhausted = number == EMFILE || number == ENFILE || number == ENOMEM ||
                         number == ENOSPC || number == ENOBUFS || number == EFBIG;
  throw error(exhausted ? errc::limit_exceeded : errc::unsupported,
              fmt::format("{}: {}", what, std::generic_category().message(number)));
}

unique_fd make_shared_memory(const char* label, std::size_t size) {
  // Beyond this limit, ftruncate would raise SIGXFSZ.
  if (rlimit files{}; getrlimit(RLIMIT_FSIZE, &files) == 0 && size > files.rlim_cur) {
    throw error(
        errc::limit_exceeded,
        fmt::format("{} bytes of shared memory exceed the file size limit (ulimit -f)", size));
  }
  unique_fd memory(checked(memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create"));
  checked(ftruncate(memory.get(), static_cast<off_t>(size)), "sizing shared memory");
  checked(fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL), "sealing shared memory");
  return memory;
}

mapping::mapping(const unique_fd& memory) {
  struct stat status{};
  checked(fstat(memory.get(), &status), "examining shared memory");
  size_ = static_cast<std::size_t>(status.st_size);
  void* address = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (address == MAP_FAILED) {
    throw_system_error("mapping shared memory");
  }
  data_ = static_cast<std::byte*>(address);
}

mapping::~mapping() { munmap(data_, size_); }

local_listener::local_listener(int type)
    : name_(fmt::format("cofab-{:016x}", random_value<std::uint64_t>())),
      socket_(listen_locally(name_, type)) {
  checked(socket_.get(), "listening on a Unix socket");
}

unique_fd local_listener::accept() noexcept {
  while (true) {
    unique_fd accepted(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!accepted || credentials_of_peer(accepted.get()).uid == geteuid()) {
      return accepted;
    }
  }
}

unique_fd listen_locally(std::string_view name, int type) noexcept {
  unique_fd listener(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!listener || with_address(::bind, listener.get(), name) < 0 ||
      listen(listener.get(), SOMAXCONN) < 0) {
    return {};
  }
  return listener;
}

unique_fd connect_locally(std::string_view name, int type) noexcept {
  unique_fd connected(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  if (!connected || with_address(::connect, connected.get(), name) < 0) {
    return {};
  }
  return connected;
}

ucred credentials_of_peer(int socket) noexcept {
  ucred credentials{0, static_cast<uid_t>(-1), static_cast<gid_t>(-1)};
  socklen_t size = sizeof credentials;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size);
  return credentials;
}

}  // namespace cofab::fabric
