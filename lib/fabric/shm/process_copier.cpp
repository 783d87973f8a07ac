#include "fabric/shm/process_copier.hpp"

#include <sys/uio.h>

#include <cerrno>

namespace cofab::fabric::shm {

bool process_copier::copy(role side, std::span<std::byte> local, std::uint64_t remote) noexcept {
  // The number of a process that has exited passes to another, but only after all others are used.
  if (const auto now = std::chrono::steady_clock::now();
      now - seen_alive_ > std::chrono::milliseconds(1)) {
    if (peer_.peer_has_exited()) {
      return false;
    }
    seen_alive_ = now;
  }
  const iovec here{local.data(), local.size()};
  const iovec there{reinterpret_cast<void*>(remote), local.size()};
  const auto call = side == role::receiver ? process_vm_readv : process_vm_writev;
  const ssize_t copied = call(peer_.peer_process(), &here, 1, &there, 1, 0);
  if (copied < 0 && errno != EFAULT && errno != ENOMEM) {
    permitted_ = false;
  }
  return copied == std::ssize(local);
}

}  // namespace cofab::fabric::shm
