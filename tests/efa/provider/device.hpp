#pragma once

#include "fabric/posix.hpp"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

namespace cofab::simulated_efa {

inline constexpr std::size_t mtu = 8928;

/// 32 opaque bytes, as on EFA.
struct address {
  std::uint64_t qkey;
  pid_t process;
  int memory;
  int bell;
  std::array<int, 3> unused;
};

struct packet {
  std::uint64_t source;
  std::uint32_t sequence;
  std::uint32_t size;
  std::array<std::byte, mtu> data;
};

/// EFA's `prov_errno` values.
enum class verdict : unsigned char {
  done = 0,
  bad_local_key = 5,
  bad_remote_key = 7,
  peer_gone = 9,
  not_ready = 10,
  unknown_initiator = 14,
  unreachable = 15,
};

/// A NIC, as memory that its peers map. A sender does the receiving NIC's work, so that packets
/// land, or are refused, whether or not the receiving process is polling.
class device {
 public:
  /// This process's own, with a receive queue of that depth.
  explicit device(std::size_t depth);

  /// A peer's. If there is none at that address, it is `unreachable`.
  explicit device(const address& remote);

  ~device();
  device(const device&) = delete;
  device& operator=(const device&) = delete;

  [[nodiscard]] const address& name() const noexcept { return name_; }

  // For the owner.

  void add_buffers(std::size_t count) noexcept;
  [[nodiscard]] const packet* oldest_packet() const noexcept;
  void drop_oldest_packet() noexcept;
  void count_poll() noexcept { ++state_->polls; }
  void admit(std::uint64_t initiator, bool admitted) noexcept;
  void shut_down() noexcept;

  /// Returns the key, unless the table is full. Once `revoke` returns, no peer is using it.
  std::optional<std::uint64_t> grant(std::span<const std::byte> memory, std::uint64_t access);
  void revoke(std::uint64_t key) noexcept;

  /// Whether `key` allows `access` to all of that range. Peers must hold the lock.
  [[nodiscard]] bool allows(std::uint64_t key, std::uint64_t start, std::size_t size,
                            std::uint64_t access) const noexcept;

  /// It becomes readable at the first `ring` after `arm`.
  [[nodiscard]] int bell() const noexcept { return bell_.get(); }
  void arm() noexcept;

  // For peers.

  [[nodiscard]] verdict health() const noexcept;
  [[nodiscard]] std::uint64_t polls() const noexcept { return state_->polls; }
  void ring() noexcept;
  verdict deposit(std::uint64_t source, std::uint32_t sequence,
                  std::span<const std::byte> payload) noexcept;

  /// `access` is FI_REMOTE_WRITE or FI_REMOTE_READ.
  verdict copy(std::uint64_t initiator, std::uint64_t access, std::span<std::byte> local,
               std::uint64_t start, std::uint64_t key) noexcept;

 private:
  struct region {
    std::uint64_t key;
    std::uint64_t start;
    std::uint64_t size;
    std::uint64_t access;
  };

  /// It begins as zeros, and the packets follow it.
  struct alignas(64) shared_state {
    pthread_mutex_t mutex;
    std::uint64_t qkey;
    std::size_t depth;
    std::atomic<bool> closed;
    std::atomic<bool> armed;
    std::atomic<std::uint64_t> polls;
    std::atomic<std::size_t> free_buffers;
    std::atomic<std::size_t> deposited;
    std::array<std::uint64_t, 1024> initiators;
    std::array<region, 8192> regions;
  };

  class lock;

  void map();
  [[nodiscard]] packet& slot(std::size_t number) const noexcept;

  address name_{};
  fabric::unique_fd memory_;
  fabric::unique_fd bell_;
  fabric::unique_fd process_;
  shared_state* state_ = nullptr;
  std::size_t mapped_ = 0;
  std::size_t taken_ = 0;
  std::uint64_t grants_ = 0;
};

/// For misuse to which real hardware would answer with corruption or a hang.
[[noreturn]] void violation(const char* what) noexcept;

}  // namespace cofab::simulated_efa
