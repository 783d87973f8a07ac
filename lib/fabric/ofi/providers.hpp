#pragma once

#include "fabric/connect/ip_address.hpp"
#include "fabric/network.hpp"
#include "fabric/ofi/library.hpp"

#include <rdma/fi_eq.h>

#include <vector>

namespace cofab::fabric {

/// What becomes of a packet for which the receiver has no buffer.
enum class rnr_style : unsigned char {
  /// The provider hides it.
  hidden,
  /// The provider backs off and resends it, or else drops it and leaves a gap for good.
  provider_resends,
  /// Its send fails, and may be posted again.
  sender_resends,
};

/// What we know of a provider beyond what it reports.
struct provider_traits {
  std::string_view name;
  std::string_view merit;
  bool hardware;
  /// Whether it may be chosen without being named.
  bool automatic;
  /// How to get a descriptor to sleep on, if it grants one.
  fi_wait_obj wait;
  /// The largest send that completes without the receiver's help.
  std::size_t frame_limit;
  rnr_style rnr = rnr_style::hidden;
};

/// A provider on one interface or device.
struct provider {
  ofi::info_ptr info;
  const provider_traits* traits;

  /// EFA's second fabric counts as a provider, "efa-direct".
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool is_efa() const noexcept { return traits->rnr != rnr_style::hidden; }
  [[nodiscard]] std::string interface() const { return info->domain_attr->name; }

  /// Whether it runs over the kernel's sockets, and so can be at any address of this host.
  [[nodiscard]] bool uses_sockets() const noexcept;

  /// Whether an endpoint costs so little that each link can have its own.
  [[nodiscard]] bool has_light_endpoints() const noexcept {
    return traits->name == "tcp" || traits->name == "net";
  }

  /// The same at `local`, or else on loopback. Only if it `uses_sockets`.
  [[nodiscard]] ofi::info_ptr moved_to(const std::optional<ip_address>& local) const;
};

/// All that can carry cofab, or only those called `name`. The best is first.
std::vector<provider> find_providers(const std::string& name = {});

/// Throws if the settings leave none. Unless they name an interface, one that uses sockets is at
/// `local`, or else on loopback.
provider choose_provider(const network_settings& settings,
                         const std::optional<ip_address>& local = {});

/// Throws if the settings name a provider or an interface that is not there.
void check_named_settings(const network_settings& settings);

}  // namespace cofab::fabric
