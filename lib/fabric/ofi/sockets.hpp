#pragma once

#include "fabric/connect/ip_address.hpp"

/// libfabric has no call that ends a connection of a TCP provider. Shutting its socket down makes
/// the provider give up what it has under way there, and close it.
namespace cofab::fabric::ofi {

/// Those that an endpoint of ours has made to the endpoint at `theirs`.
void shut_down_connections_to(const ip_address& theirs) noexcept;

/// Those that our endpoint at `ours` has accepted: from `host`, or else from anywhere. Returns
/// whether there were any.
bool shut_down_connections_at(const ip_address& ours,
                              const std::optional<ip_address>& host = {}) noexcept;

}  // namespace cofab::fabric::ofi
