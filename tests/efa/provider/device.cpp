#include "device.hpp"

#include <fcntl.h>
#include <poll.h>
#include <rdma/fabric.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace cofab::simulated_efa {
namespace {

using fabric::unique_fd;

static_assert(sizeof(address) == 32);

void require(bool holds, const char* call) noexcept {
  if (!holds) {
    std::perror(call);
    violation("the simulation itself failed");
  }
}

/// Opens a descriptor of another process, if it still is the `kind` of thing that it was. A pipe
/// is opened for reading too, so that a write never raises SIGPIPE.
unique_fd reopen(pid_t process, int descriptor, std::string_view kind) {
  const std::string path = "/proc/" + std::to_string(process) + "/fd/" + std::to_string(descriptor);
  std::array<char, 64> target{};
  const bool same = readlink(path.c_str(), target.data(), target.size() - 1) > 0 &&
                    std::string_view(target.data()).starts_with(kind);
  return unique_fd(same ? open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1);
}

}  // namespace

void violation(const char* what) noexcept {
  std::fprintf(stderr, "simulated EFA: %s\n", what);
  std::abort();
}

/// It survives the death of its holder.
class device::lock {
 public:
  explicit lock(shared_state& state) noexcept : mutex_(state.mutex) {
    if (pthread_mutex_lock(&mutex_) == EOWNERDEAD) {
      pthread_mutex_consistent(&mutex_);
    }
  }

  ~lock() { pthread_mutex_unlock(&mutex_); }
  lock(const lock&) = delete;
  lock& operator=(const lock&) = delete;

 private:
  pthread_mutex_t& mutex_;
};

device::device(std::size_t depth) : memory_(memfd_create("simulated-efa", MFD_CLOEXEC)) {
  const auto size = static_cast<off_t>(sizeof(shared_state) + depth * sizeof(packet));
  require(memory_ && ftruncate(memory_.get(), size) == 0, "memfd_create");
  map();

  std::array<int, 2> ends{};
  require(pipe2(ends.data(), O_CLOEXEC) == 0, "pipe2");
  const unique_fd reader(ends[0]);
  const unique_fd writer(ends[1]);
  bell_ = reopen(getpid(), reader.get(), "pipe:");
  require(bell_ && getrandom(&name_.qkey, sizeof name_.qkey, 0) > 0, "opening the bell");
  name_ = {name_.qkey | 1, getpid(), memory_.get(), bell_.get(), {}};

  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&state_->mutex, &kind);
  state_->depth = depth;
  state_->qkey = name_.qkey;
}

device::device(const address& remote)
    : name_(remote),
      memory_(reopen(remote.process, remote.memory, "/memfd:simulated-efa")),
      bell_(reopen(remote.process, remote.bell, "pipe:")),
      process_(static_cast<int>(syscall(SYS_pidfd_open, remote.process, 0))) {
  if (memory_ && bell_ && process_) {
    map();
  }
  memory_ = {};
}

device::~device() {
  if (state_ != nullptr) {
    munmap(state_, mapped_);
  }
}

void device::map() {
  mapped_ = static_cast<std::size_t>(lseek(memory_.get(), 0, SEEK_END));
  if (mapped_ != 0) {
    void* const start =
        mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_SHARED, memory_.get(), 0);
    require(start != MAP_FAILED, "mmap");
    state_ = static_cast<shared_state*>(start);
  }
}

packet& device::slot(std::size_t number) const noexcept {
  return reinterpret_cast<packet*>(state_ + 1)[number % state_->depth];
}

void device::add_buffers(std::size_t count) noexcept { state_->free_buffers += count; }

const packet* device::oldest_packet() const noexcept {
  return taken_ != state_->deposited ? &slot(taken_) : nullptr;
}

void device::drop_oldest_packet() noexcept { ++taken_; }

void device::admit(std::uint64_t initiator, bool admitted) noexcept {
  const lock held(*state_);
  const auto place = std::ranges::find(state_->initiators, admitted ? 0 : initiator);
  require(place != state_->initiators.end(), "the address vector is full");
  *place = admitted ? initiator : 0;
}

void device::shut_down() noexcept {
  const lock held(*state_);
  state_->closed = true;
}

std::optional<std::uint64_t> device::grant(std::span<const std::byte> memory,
                                           std::uint64_t access) {
  const lock held(*state_);
  const auto place = std::ranges::find(state_->regions, 0U, &region::key);
  if (place == state_->regions.end()) {
    return std::nullopt;
  }
  // 32 bits that tell the place, and differ from the last key there.
  const std::uint64_t generation = ++grants_ % 500'000 + 1;
  const std::uint64_t key = generation * state_->regions.size() +
                            static_cast<std::uint64_t>(place - state_->regions.begin());
  *place = {key, reinterpret_cast<std::uintptr_t>(memory.data()), memory.size(), access};
  return key;
}

void device::revoke(std::uint64_t key) noexcept {
  const lock held(*state_);
  state_->regions[key % state_->regions.size()] = {};
}

bool device::allows(std::uint64_t key, std::uint64_t start, std::size_t size,
                    std::uint64_t access) const noexcept {
  const region& granted = state_->regions[key % state_->regions.size()];
  return granted.key == key && (granted.access & access) == access && start >= granted.start &&
         size <= granted.size && start - granted.start <= granted.size - size;
}

void device::arm() noexcept {
  std::array<char, 64> rings;
  while (read(bell_.get(), rings.data(), rings.size()) > 0) {
  }
  state_->armed = true;
}

void device::ring() noexcept {
  if (state_->armed.exchange(false)) {
    require(write(bell_.get(), "", 1) == 1, "ringing the bell");
  }
}

verdict device::health() const noexcept {
  if (state_ == nullptr || state_->qkey != name_.qkey) {
    return verdict::unreachable;
  }
  pollfd ended{process_.get(), POLLIN, 0};
  return state_->closed || poll(&ended, 1, 0) == 1 ? verdict::peer_gone : verdict::done;
}

verdict device::deposit(std::uint64_t source, std::uint32_t sequence,
                        std::span<const std::byte> payload) noexcept {
  {
    const lock held(*state_);
    if (state_->free_buffers == 0) {
      return verdict::not_ready;
    }
    packet& landed = slot(state_->deposited);
    landed.source = source;
    landed.sequence = sequence;
    landed.size = static_cast<std::uint32_t>(payload.size());
    std::ranges::copy(payload, landed.data.begin());
    --state_->free_buffers;
    ++state_->deposited;
  }
  ring();
  return verdict::done;
}

verdict device::copy(std::uint64_t initiator, std::uint64_t access, std::span<std::byte> local,
                     std::uint64_t start, std::uint64_t key) noexcept {
  const lock held(*state_);
  if (state_->closed) {
    return verdict::peer_gone;
  }
  if (std::ranges::find(state_->initiators, initiator) == state_->initiators.end()) {
    return verdict::unknown_initiator;
  }
  if (!allows(key, start, local.size(), access)) {
    return verdict::bad_remote_key;
  }
  const iovec ours{local.data(), local.size()};
  const iovec theirs{reinterpret_cast<void*>(start), local.size()};
  const auto call = access == FI_REMOTE_WRITE ? process_vm_writev : process_vm_readv;
  const ssize_t copied = call(name_.process, &ours, 1, &theirs, 1, 0);
  require(copied >= 0 || errno != EPERM, "copying between processes");
  return copied == static_cast<ssize_t>(local.size()) ? verdict::done : verdict::peer_gone;
}

}  // namespace cofab::simulated_efa
