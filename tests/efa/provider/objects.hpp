#pragma once

#include "device.hpp"
#include "statistics.hpp"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include <chrono>
#include <cstdlib>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <vector>

namespace cofab::simulated_efa {

using clock = std::chrono::steady_clock;

statistics& tally() noexcept;

/// Allocates as a provider written in C would, unseen by tests that count `operator new`.
template <class T>
struct c_allocator {
  using value_type = T;

  c_allocator() = default;
  template <class Other>
  c_allocator(const c_allocator<Other>&) noexcept {}

  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer.
  T* allocate(std::size_t count) { return static_cast<T*>(std::malloc(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t) noexcept { std::free(static_cast<void*>(memory)); }
  bool operator==(const c_allocator&) const = default;
};

template <class T>
using queue = std::deque<T, c_allocator<T>>;
using payload = std::vector<std::byte, c_allocator<std::byte>>;

/// The COFAB_SIM_EFA_ variables, as they are now. README.md explains them.
struct knobs {
  knobs();

  std::size_t buffers;
  std::size_t rnr_percent;
  std::size_t seed;
  std::size_t fault_after;
  std::size_t stale_key_after;
  std::size_t largest_registration;
  bool fixed_retry;
  bool mr_endpoint;
};

/// The FI_EFA_ variables, as they were when libfabric started.
struct start_up_settings {
  static const start_up_settings& get();

  bool fork_safe;
  std::chrono::microseconds first_wait;
  std::chrono::microseconds longest_wait;
};

inline constexpr std::size_t transmit_depth = 256;
inline constexpr std::size_t largest_direct_transfer = std::size_t{1} << 30;

class endpoint;

struct domain : fid_domain {
  domain(bool is_direct, const fi_info& info);

  knobs settings;
  bool direct;
  /// With the shm provider inside it, `efa` has no descriptor to sleep on.
  bool has_shm;
  bool wants_descriptors;
  device nic;
  endpoint* port = nullptr;
  std::set<const void*> registrations;
  int other_children = 0;
};

struct memory_region : fid_mr {
  domain& owner;
  std::span<const std::byte> memory;
  std::uint64_t access;
  bool bound = false;
};

struct peer {
  explicit peer(const address& remote) : nic(remote) {}

  device nic;
  std::uint32_t next_sequence = 0;
  std::chrono::microseconds wait{};
  clock::time_point backing_off_until{};
};

struct address_vector : fid_av {
  domain& owner;
  /// Null once removed.
  std::vector<std::unique_ptr<peer>> peers{};
};

struct completion_queue : fid_cq {
  domain& owner;
  std::size_t size;
  bool waitable;
  queue<fi_cq_err_entry> entries{};
};

struct event_queue : fid_eq {
  queue<fi_eq_err_entry> faults{};
};

/// The model of both fabrics. Its methods return what the libfabric calls of their names do.
class endpoint : public fid_ep {
 public:
  endpoint(domain& owner, const fi_info& info);

  [[nodiscard]] domain& owner() const noexcept { return owner_; }

  int bind(struct fid& object) noexcept;
  int enable() noexcept;
  int setopt(int level, int name, const void* value, std::size_t size) noexcept;
  int getopt(int level, int name, void* value, std::size_t& size) const noexcept;

  ssize_t recv(std::span<std::byte> buffer, void* descriptor, void* context);
  ssize_t send(const fi_msg& message);

  /// `way` is FI_WRITE or FI_READ.
  ssize_t transfer(std::uint64_t way, const fi_msg_rma& message, std::uint64_t flags);

  /// Part of reading the completion queue.
  void progress();
  int trywait() noexcept;

  /// `efa` drops what it holds for a peer that leaves the address vector. The NIC does not.
  void forget(fi_addr_t removed);

 private:
  struct operation {
    std::uint64_t way;
    std::span<std::byte> local;
    /// 0 if it needs none.
    std::uint64_t local_key = 0;
    void* context = nullptr;
    fi_addr_t to = FI_ADDR_UNSPEC;

    std::uint32_t sequence = 0;
    std::size_t retries = 0;
    int refusals = 0;

    fi_rma_iov remote{};
    std::size_t polls_to_wait = 0;
    std::uint64_t target_polls = 0;
    /// The data of a write that has completed before it has landed.
    payload staged{};
  };

  /// What `efa` has from one sender, and cannot deliver until the gap before it closes.
  struct stream {
    std::uint32_t next = 0;
    std::map<std::uint32_t, payload, std::less<>,
             c_allocator<std::pair<const std::uint32_t, payload>>>
        early;
  };

  ssize_t admit(operation& next, void* descriptor);
  /// Each returns true once the operation is over.
  bool advance(operation& next);
  bool advance_send(operation& next, peer& to);
  bool advance_transfer(operation& next, peer& to);
  bool finish(const operation& over, verdict how);

  [[nodiscard]] bool awaits_target(const operation& transfer) const noexcept;
  void take_packets();
  void deliver(std::span<const std::byte> message);
  void report(const operation& over, fi_cq_err_entry entry);
  void raise_fault(int code);
  bool chance(std::size_t percent) { return random_() % 100 < percent; }

  domain& owner_;
  bool resource_management_;
  std::size_t retry_;
  std::minstd_rand random_;
  address_vector* addresses_ = nullptr;
  completion_queue* completions_ = nullptr;
  event_queue* events_ = nullptr;
  bool enabled_ = false;
  bool polled_ = false;
  std::size_t sends_ = 0;

  std::list<operation, c_allocator<operation>> outstanding_;
  queue<operation> receives_;
  std::map<std::uint64_t, stream> streams_;
  queue<payload> unexpected_;
};

}  // namespace cofab::simulated_efa
