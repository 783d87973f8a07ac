#pragma once

#include "fabric/ofi/providers.hpp"

#include <rdma/fi_endpoint.h>

/// What the EFA provider needs beyond libfabric's general rules.
namespace cofab::fabric::efa {

/// The provider takes fork safety and its back-off only from the environment, once, as libfabric
/// starts. This sets those variables, unless the user has or EFA is out of the question.
void prepare_environment(const network_settings& settings);

/// Adds to the hints for `chosen` what only EFA should be asked.
void refine_hints(fi_info& hints, const provider& chosen, const rnr_options& wanted);

/// Sets the retry count of `port`, which must not be enabled yet, and returns what is in force.
rnr_policy apply_policy(fid_ep& port, const provider& chosen, const rnr_options& wanted);

/// On `efa-direct`, the size that the provider reports is that of RMA.
std::optional<std::size_t> largest_send(fid_ep& port) noexcept;

/// Whether an entry in the event queue is no reason to doubt the links to other peers.
bool concerns_one_peer(int provider_error) noexcept;

}  // namespace cofab::fabric::efa
