#include "fabric/ofi/endpoint.hpp"

#include "fabric/ofi/efa.hpp"
#include "fabric/secret.hpp"
#include "fabric/signal_handler_guard.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <rdma/fi_cm.h>

#include <algorithm>

namespace cofab::fabric::ofi {
namespace {

template <class Object, class Open>
handle<Object> open_object(std::string_view call, Open open) {
  Object* object = nullptr;
  check(open(&object), call);
  return handle<Object>(object);
}

/// The net provider never clears the signal that completions raise, so its FI_WAIT_FD is always
/// readable. Its poll set keeps that signal apart from the sockets, and raising it shows which it
/// is.
std::vector<int> quiet_descriptors_of(fid_cq& queue) {
  fi_cq_msg_entry none{};
  fi_cq_sread(&queue, &none, 1, nullptr, 1);  // The set is filled in by the first wait.
  std::array<pollfd, 8> members{};
  fi_wait_pollfd set{0, members.size(), members.data()};
  check(fi_control(&queue.fid, FI_GETWAIT, &set), "FI_GETWAIT");
  check(fi_cq_signal(&queue), "fi_cq_signal");
  std::vector<int> quiet;
  for (pollfd& member : std::span(members).first(set.nfds)) {
    if (poll(&member, 1, 0) == 0) {
      quiet.push_back(member.fd);
    }
  }
  // Fewer would be only the set's own signal.
  return quiet.size() >= 2 ? quiet : std::vector<int>();
}

}  // namespace

endpoint::endpoint(provider chosen, const rnr_options& rnr) : provider_(std::move(chosen)) {
  // The efa provider of 1.17 opens an endpoint of the shm provider, whatever we ask for.
  std::optional<signal_handler_guard> guard;
  if (provider_.is_efa()) {
    guard.emplace();
  }
  fi_info* info = provider_.info.get();
  fabric_ = open_object<fid_fabric>("fi_fabric", [&](fid_fabric** out) {
    return library::get().fabric(info->fabric_attr, out, nullptr);
  });
  domain_ = open_object<fid_domain>(
      "fi_domain", [&](fid_domain** out) { return fi_domain(fabric_.get(), info, out, nullptr); });
  addresses_ = open_object<fid_av>("fi_av_open", [&](fid_av** out) {
    fi_av_attr attributes{};
    attributes.type = FI_AV_TABLE;
    return fi_av_open(domain_.get(), &attributes, out, nullptr);
  });
  open_queue();
  endpoint_ = open_endpoint(*info);
  if (provider_.is_efa()) {
    // Without an event queue, the provider reports a fault by aborting the process.
    faults_ = open_object<fid_eq>("fi_eq_open", [&](fid_eq** out) {
      fi_eq_attr attributes{};
      attributes.wait_obj = FI_WAIT_NONE;
      return fi_eq_open(fabric_.get(), &attributes, out, nullptr);
    });
    check(fi_ep_bind(get(), &faults_->fid, 0), "fi_ep_bind");
    policy_ = efa::apply_policy(*endpoint_, provider_, rnr);
  } else {
    policy_ = policy_without_nic("libfabric " + provider_.name(), rnr);
  }
  check(fi_enable(get()), "fi_enable");
}

handle<fid_ep> endpoint::open_endpoint(fi_info& where) {
  auto opened = open_object<fid_ep>("fi_endpoint", [&](fid_ep** out) {
    return fi_endpoint(domain_.get(), &where, out, nullptr);
  });
  check(fi_ep_bind(opened.get(), &addresses_->fid, 0), "fi_ep_bind");
  check(fi_ep_bind(opened.get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  return opened;
}

handle<fid_ep> endpoint::open_beside(fi_info& where) {
  handle<fid_ep> opened = open_endpoint(where);
  check(fi_enable(opened.get()), "fi_enable");
  return opened;
}

bool endpoint::close() noexcept {
  if (endpoint_ && fi_close(&endpoint_->fid) == -FI_EBUSY) {
    return false;
  }
  std::ignore = endpoint_.release();
  return true;
}

std::size_t endpoint::largest_send() const noexcept {
  const auto stated = provider_.is_efa() ? efa::largest_send(*endpoint_) : std::nullopt;
  return std::min(provider_.traits->frame_limit, stated.value_or(info().ep_attr->max_msg_size));
}

std::optional<std::string> endpoint::read_fault() {
  std::uint32_t event = 0;
  fi_eq_entry notice{};
  fi_eq_err_entry fault{};
  if (!faults_ || fi_eq_read(faults_.get(), &event, &notice, sizeof notice, 0) != -FI_EAVAIL ||
      fi_eq_readerr(faults_.get(), &fault, 0) <= 0 || efa::concerns_one_peer(fault.prov_errno)) {
    return std::nullopt;
  }
  return fmt::format("{} (provider error {})", describe_status(fault.err), fault.prov_errno);
}

void endpoint::open_queue() {
  fi_cq_attr attributes{};
  attributes.format = FI_CQ_FORMAT_MSG;
  attributes.size = info().tx_attr->size + info().rx_attr->size;
  attributes.wait_obj = provider_.traits->wait;
  fid_cq* queue = nullptr;
  if (fi_cq_open(domain_.get(), &attributes, &queue, nullptr) != 0) {
    attributes.wait_obj = FI_WAIT_NONE;
    check(fi_cq_open(domain_.get(), &attributes, &queue, nullptr), "fi_cq_open");
  }
  queue_.reset(queue);
  if (attributes.wait_obj == FI_WAIT_FD) {
    check(fi_control(&queue->fid, FI_GETWAIT, &wait_descriptors_.emplace_back()), "FI_GETWAIT");
  } else if (attributes.wait_obj == FI_WAIT_POLLFD) {
    wait_descriptors_ = quiet_descriptors_of(*queue);
  }
}

offer endpoint::describe(fid_ep& which) const {
  offer ours;
  std::size_t size = ours.address.size();
  check(fi_getname(&which.fid, ours.address.data(), &size), "fi_getname");
  ours.address_size = static_cast<std::uint32_t>(size);
  ours.provider = decltype(ours.provider)(provider_.name());
  return ours;
}

fi_addr_t endpoint::add_peer(const offer& theirs) {
  if (theirs.provider.str() != provider_.name()) {
    throw error(errc::handshake_refused,
                fmt::format("one rank uses the provider {} and the other {}", provider_.name(),
                            theirs.provider.str()));
  }
  if (const auto known = peers_.find(theirs.address); known != peers_.end()) {
    ++known->second.links;
    return known->second.number;
  }
  // Some providers read the address as text.
  std::array<std::byte, sizeof theirs.address + 1> address{};
  std::memcpy(address.data(), theirs.address.data(), sizeof theirs.address);
  fi_addr_t added = FI_ADDR_NOTAVAIL;
  const int count = fi_av_insert(addresses_.get(), address.data(), 1, &added, 0, nullptr);
  check(count == 0 ? -FI_EADDRNOTAVAIL : count, "fi_av_insert");
  peers_.emplace(theirs.address, known_peer{added, 1});
  return added;
}

void endpoint::release_peer(fi_addr_t peer, bool forget) noexcept {
  const auto known =
      std::ranges::find(peers_, peer, [](const auto& entry) { return entry.second.number; });
  if (known != peers_.end() && --known->second.links == 0 && forget) {
    peers_.erase(known);
    fi_av_remove(addresses_.get(), &peer, 1, 0);
  }
}

remote_region endpoint::region_of(const registration& memory, bytes buffer) const noexcept {
  return {has_mode(FI_MR_VIRT_ADDR) ? reinterpret_cast<std::uintptr_t>(buffer.data()) : 0,
          fi_mr_key(memory.get())};
}

registration endpoint::register_memory(bytes buffer, std::uint64_t access) {
  // The key is all that guards the memory on providers that do not authenticate.
  const std::size_t key_bits = 8 * std::clamp<std::size_t>(info().domain_attr->mr_key_size, 1, 8);
  registration memory = open_object<fid_mr>("fi_mr_reg, which ulimit -l bounds", [&](fid_mr** out) {
    const std::uint64_t key =
        has_mode(FI_MR_PROV_KEY) ? 0 : random_value<std::uint64_t>() >> (64 - key_bits);
    return fi_mr_reg(domain_.get(), buffer.data(), buffer.size(), access, 0, key, 0, out, nullptr);
  });
  if (has_mode(FI_MR_ENDPOINT)) {
    check(fi_mr_bind(memory.get(), &get()->fid, 0), "fi_mr_bind");
    check(fi_mr_enable(memory.get()), "fi_mr_enable");
  }
  return memory;
}

bool endpoint::try_wait() const noexcept {
  fid* queue = &queue_->fid;
  return fi_trywait(fabric_.get(), &queue, 1) == FI_SUCCESS;
}

}  // namespace cofab::fabric::ofi
