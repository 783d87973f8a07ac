// The provider's entry point, and libfabric's tables of calls. A call that cofab never makes is
// left null.

#include "objects.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>

#include <algorithm>
#include <cstring>
#include <string_view>

extern "C" {
[[gnu::visibility("default")]] cofab::simulated_efa::statistics cofab_simulated_efa_statistics;
}

namespace cofab::simulated_efa {
namespace {

std::size_t number_in(const char* variable, std::size_t usual) {
  const char* const text = std::getenv(variable);
  return text != nullptr && *text != '\0' ? std::strtoull(text, nullptr, 10) : usual;
}

/// A table of calls that `fill` has set, once.
template <class Table, class Fill>
Table* table(Fill fill) {
  static Table calls = [&] {
    Table made{};
    made.size = sizeof made;
    fill(made);
    return made;
  }();
  return &calls;
}

template <class Object>
Object& as(fid* handle) noexcept {
  // Each libfabric object starts with its `fid`, and each of ours with a libfabric object.
  return *reinterpret_cast<Object*>(handle);
}

int open_addresses(fid_domain* parent, fi_av_attr*, fid_av** out, void* context) {
  auto* const made = new address_vector{{}, static_cast<domain&>(*parent)};
  ++made->owner.other_children;
  made->fid = {FI_CLASS_AV, context, table<fi_ops>([](fi_ops& ops) {
                 ops.close = [](fid* self) {
                   --as<address_vector>(self).owner.other_children;
                   delete &as<address_vector>(self);
                   return 0;
                 };
               })};
  made->ops = table<fi_ops_av>([](fi_ops_av& ops) {
    ops.insert = [](fid_av* self, const void* raw, std::size_t count, fi_addr_t* added,
                    std::uint64_t, void*) {
      auto& vector = static_cast<address_vector&>(*self);
      for (std::size_t i = 0; i < count; ++i) {
        address name;
        std::memcpy(&name, static_cast<const std::byte*>(raw) + i * sizeof name, sizeof name);
        added[i] = vector.peers.size();
        vector.peers.push_back(std::make_unique<peer>(name));
        vector.owner.nic.admit(name.qkey, true);
      }
      return static_cast<int>(count);
    };
    ops.remove = [](fid_av* self, fi_addr_t* removed, std::size_t count, std::uint64_t) {
      auto& vector = static_cast<address_vector&>(*self);
      for (const fi_addr_t each : std::span(removed, count)) {
        if (vector.owner.port != nullptr) {
          vector.owner.port->forget(each);
        }
        vector.owner.nic.admit(vector.peers.at(each)->nic.name().qkey, false);
        vector.peers[each].reset();
      }
      return 0;
    };
  });
  *out = made;
  return 0;
}

ssize_t read_completions(fid_cq* self, void* buffer, std::size_t most) {
  auto& source = static_cast<completion_queue&>(*self);
  if (source.owner.port != nullptr) {
    source.owner.port->progress();
  }
  auto& entries = source.entries;
  std::size_t count = 0;
  for (; count < most && !entries.empty() && entries.front().err == 0; entries.pop_front()) {
    const fi_cq_err_entry& next = entries.front();
    static_cast<fi_cq_msg_entry*>(buffer)[count++] = {next.op_context, next.flags, next.len};
  }
  return count != 0 ? static_cast<ssize_t>(count) : entries.empty() ? -FI_EAGAIN : -FI_EAVAIL;
}

template <class Entry>
ssize_t read_error(queue<Entry>& entries, Entry* out) {
  if (entries.empty() || entries.front().err == 0) {
    return -FI_EAGAIN;
  }
  *out = entries.front();
  entries.pop_front();
  return 1;
}

int open_completions(fid_domain* parent, fi_cq_attr* wanted, fid_cq** out, void* context) {
  auto& owner = static_cast<domain&>(*parent);
  const bool has_descriptor = owner.direct || (!owner.has_shm && FI_MAJOR(fi_version()) >= 2);
  const bool waitable = wanted->wait_obj != FI_WAIT_NONE;
  if (wanted->format != FI_CQ_FORMAT_MSG ||
      (waitable && (wanted->wait_obj != FI_WAIT_FD || !has_descriptor))) {
    return -FI_ENOSYS;
  }
  auto* const made =
      new completion_queue{{}, owner, wanted->size != 0 ? wanted->size : 1024, waitable};
  ++owner.other_children;
  made->fid = {FI_CLASS_CQ, context, table<fi_ops>([](fi_ops& ops) {
                 ops.close = [](fid* self) {
                   --as<completion_queue>(self).owner.other_children;
                   delete &as<completion_queue>(self);
                   return 0;
                 };
                 ops.control = [](fid* self, int command, void* descriptor) {
                   if (command != FI_GETWAIT || !as<completion_queue>(self).waitable) {
                     return -FI_ENODATA;
                   }
                   *static_cast<int*>(descriptor) = as<completion_queue>(self).owner.nic.bell();
                   return 0;
                 };
               })};
  made->ops = table<fi_ops_cq>([](fi_ops_cq& ops) {
    ops.read = read_completions;
    ops.readerr = [](fid_cq* self, fi_cq_err_entry* entry, std::uint64_t) {
      return read_error(static_cast<completion_queue*>(self)->entries, entry);
    };
  });
  *out = made;
  return 0;
}

int open_events(fid_fabric*, fi_eq_attr*, fid_eq** out, void* context) {
  auto* const made = new event_queue{};
  made->fid = {FI_CLASS_EQ, context, table<fi_ops>([](fi_ops& ops) {
                 ops.close = [](fid* self) {
                   delete &as<event_queue>(self);
                   return 0;
                 };
               })};
  made->ops = table<fi_ops_eq>([](fi_ops_eq& ops) {
    ops.read = [](fid_eq* self, std::uint32_t*, void*, std::size_t, std::uint64_t) -> ssize_t {
      return static_cast<event_queue*>(self)->faults.empty() ? -FI_EAGAIN : -FI_EAVAIL;
    };
    ops.readerr = [](fid_eq* self, fi_eq_err_entry* entry, std::uint64_t) {
      return read_error(static_cast<event_queue*>(self)->faults, entry);
    };
  });
  *out = made;
  return 0;
}

int enable_region(memory_region& region) {
  const auto key = region.owner.nic.grant(region.memory, region.access);
  if (!key) {
    return -FI_ENOMEM;
  }
  region.key = *key;
  region.mem_desc = &region;
  return 0;
}

int close_region(fid* self) {
  auto& region = as<memory_region>(self);
  if (region.key != FI_KEY_NOTAVAIL) {
    region.owner.nic.revoke(region.key);
  }
  region.owner.registrations.erase(&region);
  --tally().open_registrations;
  delete &region;
  return 0;
}

int register_memory(fid* parent, const void* start, std::size_t size, std::uint64_t access,
                    std::uint64_t, std::uint64_t, std::uint64_t, fid_mr** out, void* context) {
  auto& owner = as<domain>(parent);
  if (size == 0 || size > owner.settings.largest_registration) {
    return size == 0 ? -FI_EINVAL : -FI_ENOMEM;
  }
  auto* const made =
      new memory_region{{}, owner, {static_cast<const std::byte*>(start), size}, access};
  made->key = FI_KEY_NOTAVAIL;
  made->fid = {
      FI_CLASS_MR, context, table<fi_ops>([](fi_ops& ops) {
        ops.close = close_region;
        ops.bind = [](fid* self, fid* target, std::uint64_t) {
          auto& region = as<memory_region>(self);
          region.bound = region.owner.settings.mr_endpoint && target->fclass == FI_CLASS_EP;
          return region.bound ? 0 : -FI_ENOSYS;
        };
        ops.control = [](fid* self, int command, void*) {
          auto& region = as<memory_region>(self);
          return command == FI_ENABLE && region.bound ? enable_region(region) : -FI_EOPBADSTATE;
        };
      })};
  owner.registrations.insert(made);
  ++tally().registrations;
  ++tally().open_registrations;
  if (const int status = owner.settings.mr_endpoint ? 0 : enable_region(*made); status != 0) {
    close_region(&made->fid);
    return status;
  }
  *out = made;
  return 0;
}

int close_endpoint(fid* self) {
  domain& owner = as<endpoint>(self).owner();
  if (std::ranges::any_of(owner.registrations, [](const void* each) {
        return static_cast<const memory_region*>(each)->bound;
      })) {
    return -FI_EBUSY;
  }
  owner.nic.shut_down();
  delete std::exchange(owner.port, nullptr);
  return 0;
}

int open_endpoint(fid_domain* parent, fi_info* info, fid_ep** out, void* context) {
  auto& owner = static_cast<domain&>(*parent);
  if (owner.port != nullptr) {
    violation("a second endpoint in a domain is not modelled");
  }
  endpoint* const made = owner.port = new endpoint(owner, *info);
  made->fid = {FI_CLASS_EP, context, table<fi_ops>([](fi_ops& ops) {
                 ops.close = close_endpoint;
                 ops.bind = [](fid* self, fid* object, std::uint64_t) {
                   return as<endpoint>(self).bind(*object);
                 };
                 ops.control = [](fid* self, int command, void*) {
                   return command == FI_ENABLE ? as<endpoint>(self).enable() : -FI_ENOSYS;
                 };
               })};
  made->ops = table<fi_ops_ep>([](fi_ops_ep& ops) {
    ops.setopt = [](fid* self, int level, int name, const void* value, std::size_t size) {
      return as<endpoint>(self).setopt(level, name, value, size);
    };
    ops.getopt = [](fid* self, int level, int name, void* value, std::size_t* size) {
      return as<endpoint>(self).getopt(level, name, value, *size);
    };
  });
  made->cm = table<fi_ops_cm>([](fi_ops_cm& ops) {
    ops.getname = [](fid* self, void* name, std::size_t* size) {
      if (std::exchange(*size, sizeof(address)) < sizeof(address)) {
        return -FI_ETOOSMALL;
      }
      std::memcpy(name, &as<endpoint>(self).owner().nic.name(), sizeof(address));
      return 0;
    };
  });
  made->msg = table<fi_ops_msg>([](fi_ops_msg& ops) {
    ops.recv = [](fid_ep* self, void* start, std::size_t size, void* descriptor, fi_addr_t,
                  void* note) {
      return static_cast<endpoint*>(self)->recv({static_cast<std::byte*>(start), size}, descriptor,
                                                note);
    };
    ops.sendmsg = [](fid_ep* self, const fi_msg* message, std::uint64_t) {
      return static_cast<endpoint*>(self)->send(*message);
    };
  });
  made->rma = table<fi_ops_rma>([](fi_ops_rma& ops) {
    ops.writemsg = [](fid_ep* self, const fi_msg_rma* message, std::uint64_t flags) {
      return static_cast<endpoint*>(self)->transfer(FI_WRITE, *message, flags);
    };
    ops.readmsg = [](fid_ep* self, const fi_msg_rma* message, std::uint64_t flags) {
      return static_cast<endpoint*>(self)->transfer(FI_READ, *message, flags);
    };
  });
  *out = made;
  return 0;
}

int open_domain(fid_fabric*, fi_info* info, fid_domain** out, void* context) {
  // As on a kernel before 5.13.
  [[maybe_unused]] static const bool watching_forks =
      !start_up_settings::get().fork_safe &&
      pthread_atfork([] { violation("the process forked without FI_EFA_FORK_SAFE"); }, nullptr,
                     nullptr) == 0;
  auto* const made = new domain(std::string_view(info->fabric_attr->name) == "efa-direct", *info);
  made->fid = {FI_CLASS_DOMAIN, context, table<fi_ops>([](fi_ops& ops) {
                 ops.close = [](fid* self) {
                   const auto& closing = as<domain>(self);
                   if (closing.port != nullptr || closing.other_children != 0 ||
                       !closing.registrations.empty()) {
                     violation("a domain was closed before what was opened in it");
                   }
                   delete &closing;
                   return 0;
                 };
               })};
  made->ops = table<fi_ops_domain>([](fi_ops_domain& ops) {
    ops.av_open = open_addresses;
    ops.cq_open = open_completions;
    ops.endpoint = open_endpoint;
  });
  made->mr = table<fi_ops_mr>([](fi_ops_mr& ops) { ops.reg = register_memory; });
  *out = made;
  return 0;
}

int open_fabric(fi_fabric_attr*, fid_fabric** out, void* context) {
  auto* const made = new fid_fabric{};
  made->fid = {FI_CLASS_FABRIC, context, table<fi_ops>([](fi_ops& ops) {
                 ops.close = [](fid* self) {
                   delete &as<fid_fabric>(self);
                   return 0;
                 };
               })};
  made->ops = table<fi_ops_fabric>([](fi_ops_fabric& ops) {
    ops.domain = open_domain;
    ops.eq_open = open_events;
    ops.trywait = [](fid_fabric*, fid** queues, int count) {
      const auto& first = as<completion_queue>(*queues);
      return count == 1 && first.waitable ? first.owner.port->trywait() : -FI_EINVAL;
    };
  });
  *out = made;
  return 0;
}

/// Null if the hints rule this fabric out.
fi_info* describe_fabric(bool direct, const fi_info& hints) {
  const knobs settings;
  const char* const name = direct ? "efa-direct" : "efa";
  const std::uint64_t primary =
      FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
  const std::uint64_t reach = FI_LOCAL_COMM | FI_REMOTE_COMM;
  // The second mode is what a device without "unsolicited write receive" demands for RMA.
  const std::uint64_t mode = direct ? FI_CONTEXT2 | FI_RX_CQ_DATA : 0;
  const int mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                      (direct ? FI_MR_LOCAL : 0) | (settings.mr_endpoint ? FI_MR_ENDPOINT : 0);
  if ((hints.caps & ~(primary | reach)) != 0 || (hints.mode & mode) != mode ||
      (hints.domain_attr->mr_mode & mr_mode) != mr_mode ||
      (hints.fabric_attr->name != nullptr && std::strcmp(hints.fabric_attr->name, name) != 0)) {
    return nullptr;
  }
  fi_info* const info = fi_allocinfo();
  info->caps = primary | ((hints.caps & reach) == FI_REMOTE_COMM ? FI_REMOTE_COMM : reach);
  info->mode = mode;
  info->addr_format = FI_ADDR_EFA;
  info->fabric_attr->name = strdup(name);
  info->ep_attr->type = FI_EP_RDM;
  info->ep_attr->max_msg_size = direct ? largest_direct_transfer : SIZE_MAX;
  info->tx_attr->size = transmit_depth;
  info->tx_attr->iov_limit = direct ? 2 : 4;
  info->tx_attr->msg_order = direct ? 0 : hints.tx_attr->msg_order & FI_ORDER_SAS;
  info->rx_attr->size = settings.buffers;
  fi_domain_attr& traits = *info->domain_attr;
  traits.name = strdup("sim0-rdm");
  traits.mr_mode = mr_mode | (hints.domain_attr->mr_mode & FI_MR_LOCAL);
  traits.mr_key_size = traits.cq_data_size = 4;
  const bool unmanaged = !direct && hints.domain_attr->resource_mgmt == FI_RM_DISABLED;
  traits.resource_mgmt = unmanaged ? FI_RM_DISABLED : FI_RM_ENABLED;
  return info;
}

int get_info(std::uint32_t, const char*, const char*, std::uint64_t flags, const fi_info* hints,
             fi_info** out) {
  // The top flags mark questions from libfabric's own layers.
  if (flags >> 58 != 0 || hints == nullptr || hints->ep_attr->type != FI_EP_RDM) {
    return -FI_ENODATA;
  }
  *out = describe_fabric(false, *hints);
  if (fi_info* const direct = describe_fabric(true, *hints)) {
    direct->next = std::exchange(*out, direct);
  }
  return *out != nullptr ? 0 : -FI_ENODATA;
}

}  // namespace

statistics& tally() noexcept { return cofab_simulated_efa_statistics; }

knobs::knobs()
    : buffers(number_in("COFAB_SIM_EFA_BUFFERS", 1024)),
      rnr_percent(number_in("COFAB_SIM_EFA_RNR_PERCENT", 0)),
      seed(number_in("COFAB_SIM_EFA_SEED", 1)),
      fault_after(number_in("COFAB_SIM_EFA_FAULT_AFTER", 0)),
      stale_key_after(number_in("COFAB_SIM_EFA_STALE_KEY_AFTER", 0)),
      largest_registration(number_in("COFAB_SIM_EFA_LARGEST_REGISTRATION", SIZE_MAX)),
      fixed_retry(number_in("COFAB_SIM_EFA_FIXED_RETRY", 0) != 0),
      mr_endpoint(number_in("COFAB_SIM_EFA_MR_ENDPOINT", 0) != 0) {}

const start_up_settings& start_up_settings::get() {
  static const start_up_settings read{
      number_in("FI_EFA_FORK_SAFE", 0) != 0,
      std::chrono::microseconds(number_in("FI_EFA_TIMEOUT_INTERVAL", 80)),
      std::chrono::microseconds(number_in("FI_EFA_MAX_TIMEOUT", 1'000'000))};
  return read;
}

domain::domain(bool is_direct, const fi_info& info)
    : fid_domain{},
      direct(is_direct),
      has_shm((info.caps & FI_LOCAL_COMM) != 0),
      wants_descriptors((info.domain_attr->mr_mode & FI_MR_LOCAL) != 0),
      nic(settings.buffers) {}

}  // namespace cofab::simulated_efa

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  using namespace cofab::simulated_efa;
  // Of two providers with one name, libfabric keeps the higher version, so this hides the real one.
  static fi_provider self{FI_VERSION(999, 0), FI_VERSION(1, 17), {},     "efa",
                          get_info,           open_fabric,       nullptr};
  start_up_settings::get();
  return &self;
}
