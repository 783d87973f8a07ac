#pragma once

#include "fabric/ofi/providers.hpp"
#include "fabric/transport.hpp"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <map>

namespace cofab::fabric::ofi {

/// Registered memory. It is null where the provider needs none.
using registration = std::shared_ptr<fid_mr>;

inline void* descriptor_of(const registration& memory) noexcept {
  return memory ? fi_mr_desc(memory.get()) : nullptr;
}

/// The libfabric objects of a process, and the provider's modes turned into plain calls.
class endpoint {
 public:
  endpoint(provider chosen, const rnr_options& rnr);

  [[nodiscard]] const provider& chosen() const noexcept { return provider_; }
  [[nodiscard]] const fi_info& info() const noexcept { return *provider_.info; }
  [[nodiscard]] fid_ep* get() const noexcept { return endpoint_.get(); }
  [[nodiscard]] fid_cq* completions() const noexcept { return queue_.get(); }
  [[nodiscard]] const rnr_policy& policy() const noexcept { return policy_; }
  [[nodiscard]] std::size_t largest_send() const noexcept;

  /// A further endpoint, at the source address in `where`. It shares all else with the first.
  handle<fid_ep> open_beside(fi_info& where);

  /// The address of one of our endpoints, and the provider, for a peer.
  [[nodiscard]] offer describe(fid_ep& which) const;

  /// Several links may lead to one address. If the last to release it says so, it is forgotten; EFA
  /// then gives up what it still holds for the peer, perhaps without completions.
  fi_addr_t add_peer(const offer& theirs);
  void release_peer(fi_addr_t peer, bool forget) noexcept;

  /// Whether local buffers must be registered.
  [[nodiscard]] bool registers_locally() const noexcept { return has_mode(FI_MR_LOCAL); }
  registration register_memory(bytes buffer, std::uint64_t access);

  /// How a peer names the start of `buffer`, of which `memory` is the registration.
  [[nodiscard]] remote_region region_of(const registration& memory, bytes buffer) const noexcept;

  /// An error that belongs to no operation, if the provider has reported one.
  std::optional<std::string> read_fault();

  /// One of these becomes readable when the provider has work. Some providers have none.
  [[nodiscard]] const std::vector<int>& wait_descriptors() const noexcept {
    return wait_descriptors_;
  }

  /// Whether it is safe to sleep on the wait descriptors now.
  [[nodiscard]] bool try_wait() const noexcept;

  /// Ends all operations. Buffers and registrations may be freed after this, and before the rest.
  /// Returns false if the provider wants the registrations closed first.
  bool close() noexcept;

 private:
  [[nodiscard]] bool has_mode(int bit) const noexcept {
    return (info().domain_attr->mr_mode & bit) != 0;
  }

  void open_queue();
  handle<fid_ep> open_endpoint(fi_info& where);

  provider provider_;
  rnr_policy policy_;
  handle<fid_fabric> fabric_;
  handle<fid_eq> faults_;
  handle<fid_domain> domain_;
  handle<fid_av> addresses_;
  handle<fid_cq> queue_;
  handle<fid_ep> endpoint_;
  std::vector<int> wait_descriptors_;

  struct known_peer {
    fi_addr_t number;
    std::size_t links;
  };
  std::map<decltype(offer::address), known_peer> peers_;
};

}  // namespace cofab::fabric::ofi
