#include "fabric/ofi/providers.hpp"

#include "fabric/environment.hpp"
#include "fabric/ofi/efa.hpp"

#include <fmt/format.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

namespace cofab::fabric {
namespace {

constexpr std::size_t stream_frame = 65536 + 64;

/// In order of preference. The last entry stands for any other.
constexpr std::array<provider_traits, 10> known_providers{{
    {"efa", "RDMA hardware", true, true, FI_WAIT_FD, 8192, rnr_style::provider_resends},
    {"efa-direct", "RDMA hardware, on which cofab orders and resends", true, true, FI_WAIT_FD, 8192,
     rnr_style::sender_resends},
    {"cxi", "RDMA hardware", true, true, FI_WAIT_NONE, 8192},
    {"verbs;ofi_rxm", "RDMA hardware", true, true, FI_WAIT_FD, 8192},
    {"opx", "RDMA hardware", true, true, FI_WAIT_NONE, 8192},
    {"tcp", "the fastest TCP provider", false, true, FI_WAIT_FD, stream_frame},
    {"net", "faster and far smaller than tcp;ofi_rxm", false, true, FI_WAIT_POLLFD, stream_frame},
    {"tcp;ofi_rxm", "TCP, where nothing faster is found", false, true, FI_WAIT_FD, 16000},
    {"shm", "only by name: it takes over signals and may leave files", false, false, FI_WAIT_NONE,
     4096},
    {"", "only by name: cofab is not tested on it", false, false, FI_WAIT_NONE, 8192},
}};

const provider_traits& traits_of(std::string_view name) {
  return *std::ranges::find(known_providers.begin(), known_providers.end() - 1, name,
                            &provider_traits::name);
}

std::string name_of(const fi_info& info) {
  const fi_fabric_attr& fabric = *info.fabric_attr;
  const bool direct = fabric.name != nullptr && std::string_view(fabric.name) == "efa-direct";
  return direct ? fabric.name : fabric.prov_name;
}

ofi::info_ptr make_hints(const std::string& name) {
  ofi::info_ptr hints(ofi::library::get().dupinfo(nullptr));
  if (!hints) {
    throw std::bad_alloc();
  }
  hints->caps = FI_MSG | FI_RMA;
  // We send no CQ data, but some EFA devices offer RMA only to those who accept that mode.
  hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  if (name == "efa" || name == "efa-direct") {
    hints->fabric_attr->prov_name = strdup("efa");
    hints->fabric_attr->name = strdup(name.c_str());
  } else if (!name.empty()) {
    hints->fabric_attr->prov_name = strdup(name.c_str());
  }
  return hints;
}

int address_family(const provider& candidate) {
  const fi_info& info = *candidate.info;
  const bool internet = info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN ||
                        info.addr_format == FI_SOCKADDR_IN6;
  return internet && info.src_addr ? static_cast<sockaddr*>(info.src_addr)->sa_family : AF_UNSPEC;
}

bool suits(const provider& candidate, const network_settings& settings) {
  if (settings.provider.empty() && !candidate.traits->automatic) {
    return false;
  }
  if (candidate.traits->hardware) {
    return settings.interface.empty() || candidate.interface() == settings.interface;
  }
  // Nothing listens beyond this host until a peer is there, unless the user says so.
  return address_family(candidate) == AF_UNSPEC ||
         candidate.interface() == (settings.interface.empty() ? "lo" : settings.interface);
}

[[noreturn]] void explain_lack(const network_settings& settings) {
  std::set<std::string> found;
  for (const provider& each : find_providers()) {
    found.insert(fmt::format("{} on {}", each.name(), each.interface()));
  }
  const auto filter = environment::text("FI_PROVIDER");
  throw error(
      errc::unsupported,
      fmt::format("libfabric {} has no {}{}{}; it has {}", ofi::library_version(),
                  settings.provider.empty()
                      ? "usable provider"
                      : fmt::format("provider \"{}\" (COFAB_PROVIDER)", settings.provider),
                  settings.interface.empty()
                      ? ""
                      : fmt::format(" on interface \"{}\" (COFAB_INTERFACE)", settings.interface),
                  filter ? fmt::format(" under FI_PROVIDER={}", *filter) : "",
                  found.empty() ? "none" : fmt::format("{}", fmt::join(found, ", "))));
}

std::vector<provider> find_matching(const fi_info& hints) {
  const ofi::library& calls = ofi::library::get();
  fi_info* list = nullptr;
  const int status = calls.getinfo(ofi::api_version, nullptr, nullptr, 0, &hints, &list);
  const ofi::info_ptr owner(list);
  if (status != -FI_ENODATA) {
    ofi::check(status, "fi_getinfo");
  }
  std::vector<provider> found;
  const auto preference = [](const provider& each) {
    return std::pair(each.traits, address_family(each) == AF_INET6);
  };
  for (const fi_info* info = list; info != nullptr; info = info->next) {
    provider next{ofi::info_ptr(calls.dupinfo(info)), &traits_of(name_of(*info))};
    const auto place = std::ranges::upper_bound(found, preference(next), {}, preference);
    found.insert(place, std::move(next));
  }
  return found;
}

provider best_that_suits(std::vector<provider> found, const network_settings& settings) {
  std::erase_if(found, [&](const provider& each) { return !suits(each, settings); });
  if (found.empty()) {
    explain_lack(settings);
  }
  const auto resendable = std::ranges::find(found, rnr_style::sender_resends,
                                            [](const provider& each) { return each.traits->rnr; });
  const bool preferred = settings.rnr.resend == rnr_resend::cofab && resendable != found.end();
  return std::move(preferred ? *resendable : found.front());
}

}  // namespace

std::string provider::name() const { return name_of(*info); }

bool provider::uses_sockets() const noexcept {
  return !traits->hardware && address_family(*this) != AF_UNSPEC;
}

ofi::info_ptr provider::moved_to(const std::optional<ip_address>& local) const {
  const int family = address_family(*this);
  const ip_address place =
      local.value_or(*ip_address::parse(family == AF_INET ? "127.0.0.1:0" : "[::1]:0"));
  if (place.family() != family) {
    throw error(errc::unsupported, "libfabric cannot serve peers over both IPv4 and IPv6");
  }
  ofi::info_ptr moved(ofi::library::get().dupinfo(info.get()));
  if (!moved) {
    throw std::bad_alloc();
  }
  std::memcpy(moved->src_addr, place.with_port(0).get(), place.size());
  return moved;
}

std::vector<provider> find_providers(const std::string& name) {
  return find_matching(*make_hints(name));
}

provider choose_provider(const network_settings& settings, const std::optional<ip_address>& local) {
  const bool follows_peer = local && settings.interface.empty();
  std::vector<provider> found = find_providers(settings.provider);
  std::erase_if(found, [&](const provider& each) {
    return follows_peer && each.uses_sockets() && address_family(each) != local->family();
  });
  provider chosen = best_that_suits(std::move(found), settings);
  if (follows_peer && chosen.uses_sockets()) {
    chosen.info = chosen.moved_to(local);
  }
  if (!chosen.is_efa()) {
    return chosen;
  }
  const ofi::info_ptr hints = make_hints(chosen.name());
  efa::refine_hints(*hints, chosen, settings.rnr);
  return best_that_suits(find_matching(*hints), settings);
}

void check_named_settings(const network_settings& settings) {
  const bool doubtful_interface =
      !settings.interface.empty() && if_nametoindex(settings.interface.c_str()) == 0;
  if (!settings.provider.empty() || doubtful_interface) {
    choose_provider(settings);
  }
}

}  // namespace cofab::fabric
