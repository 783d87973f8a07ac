#include "fabric/ofi/efa.hpp"

#include "fabric/environment.hpp"

#include <fmt/core.h>
#include <rdma/fi_ext.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace cofab::fabric::efa {
namespace {

using std::chrono::microseconds;
using std::chrono::nanoseconds;

constexpr const char* first_wait_variable = "FI_EFA_TIMEOUT_INTERVAL";
constexpr const char* longest_wait_variable = "FI_EFA_MAX_TIMEOUT";

/// FI_OPT_MAX_MSG_SIZE, which the headers of 1.17 lack.
constexpr int max_msg_size_option = 12;

void set_unless_given(const char* name, const std::string& value) {
  setenv(name, value.c_str(), environment::text(name) ? 0 : 1);
}

std::string as_variable(nanoseconds wait) {
  constexpr microseconds longest(1'000'000'000);  // The provider doubles it in an int.
  return std::to_string(std::min(std::chrono::ceil<microseconds>(wait), longest).count());
}

/// Reads it as leniently as the provider does.
nanoseconds wait_in(const char* variable, microseconds usual) {
  const long value = std::strtol(environment::text(variable).value_or("").c_str(), nullptr, 0);
  return value > 0 ? microseconds(value) : usual;
}

/// The provider aborts, or disappears, if it is asked for both these and fork safety.
bool wants_huge_pages() {
  return environment::flag("FI_EFA_USE_HUGE_PAGE").value_or(false) ||
         std::getenv("RDMAV_HUGEPAGES_SAFE") != nullptr;
}

std::optional<std::size_t> read_option(fid_ep& port, int name) noexcept {
  std::size_t value = 0;
  std::size_t size = sizeof value;
  const bool known = fi_getopt(&port.fid, FI_OPT_ENDPOINT, name, &value, &size) == 0;
  return known ? std::optional(value) : std::nullopt;
}

/// Empty if the device has no such setting.
std::optional<int> set_retry_count(fid_ep& port, int wanted) {
  const auto count = static_cast<std::size_t>(wanted);
  const int status =
      fi_setopt(&port.fid, FI_OPT_ENDPOINT, FI_OPT_EFA_RNR_RETRY, &count, sizeof count);
  if (status == -FI_ENOSYS) {
    return std::nullopt;
  }
  ofi::check(status, "setting FI_OPT_EFA_RNR_RETRY");
  const auto in_force = read_option(port, FI_OPT_EFA_RNR_RETRY);
  ofi::check(in_force ? 0 : -FI_ENOPROTOOPT, "reading FI_OPT_EFA_RNR_RETRY back");
  return static_cast<int>(*in_force);
}

}  // namespace

void prepare_environment(const network_settings& settings) {
  const bool possible = settings.provider.empty() ? access("/sys/bus/pci/drivers/efa", F_OK) == 0
                                                  : settings.provider.starts_with("efa");
  if (!possible) {
    return;
  }
  // Before Linux 5.13, the provider otherwise aborts a process that forks.
  if (!wants_huge_pages()) {
    set_unless_given("FI_EFA_FORK_SAFE", "1");
  }
  set_unless_given(first_wait_variable, as_variable(settings.rnr.backoff_min));
  set_unless_given(longest_wait_variable, as_variable(settings.rnr.backoff_max));
}

void refine_hints(fi_info& hints, const provider& chosen, const rnr_options& wanted) {
  // Without FI_LOCAL_COMM it does not send through the shm provider, which would bypass the RNR
  // policy and deny us a descriptor to sleep on.
  hints.caps |= FI_REMOTE_COMM;
  if (chosen.traits->rnr == rnr_style::provider_resends && wanted.resend == rnr_resend::none) {
    hints.domain_attr->resource_mgmt = FI_RM_DISABLED;
  }
}

bool concerns_one_peer(int provider_error) noexcept {
  // The peer has reset, has gone, does not know us or does not answer; or it has used a key that we
  // closed when we gave up on it. The numbers are the same in 1.17 and 2.x.
  constexpr std::array errors{8, 9, 13, 14, 15, 4111, 4124, 4126};
  return std::ranges::find(errors, provider_error) != errors.end();
}

rnr_policy apply_policy(fid_ep& port, const provider& chosen, const rnr_options& wanted) {
  rnr_policy policy = policy_without_nic("libfabric " + chosen.name(), wanted);
  const std::optional<int> count = set_retry_count(port, wanted.retry);
  policy.retry = count.value_or(rnr_options::retry_for_ever);
  if (policy.retry == rnr_options::retry_for_ever) {
    policy.note = count ? "" : "This device's retry count cannot be set.";
    return policy;
  }

  const bool direct = chosen.traits->rnr == rnr_style::sender_resends;
  const bool gives_up = direct ? wanted.resend == rnr_resend::none
                               : chosen.info->domain_attr->resource_mgmt == FI_RM_DISABLED;
  policy.resend = gives_up ? rnr_resend::none : direct ? rnr_resend::cofab : rnr_resend::provider;
  policy.note =
      policy.resend == wanted.resend
          ? ""
          : fmt::format("On {}, \"{}\" is not possible, so \"{}\" applies.", chosen.name(),
                        to_string(wanted.resend), to_string(*policy.resend));
  if (policy.resend == rnr_resend::cofab) {
    policy.backoff_min = wanted.backoff_min;
    policy.backoff_max = wanted.backoff_max;
  } else if (policy.resend == rnr_resend::provider) {
    policy.backoff_min = wait_in(first_wait_variable, microseconds(40));
    policy.backoff_max = wait_in(longest_wait_variable, microseconds(1'000'000));
    const bool as_wanted = as_variable(policy.backoff_min) == as_variable(wanted.backoff_min) &&
                           as_variable(policy.backoff_max) == as_variable(wanted.backoff_max);
    if (!as_wanted) {
      policy.note +=
          fmt::format("{}The back-off follows {} and {}.", policy.note.empty() ? "" : " ",
                      first_wait_variable, longest_wait_variable);
    }
  }
  return policy;
}

std::optional<std::size_t> largest_send(fid_ep& port) noexcept {
  return read_option(port, max_msg_size_option);
}

}  // namespace cofab::fabric::efa
