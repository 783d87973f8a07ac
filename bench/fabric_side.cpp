// The kernel-bound workloads on bare libfabric over loopback TCP: no tags, no framing, no
// scheduler. It shows what the provider can do at best, and so what cofab adds on top.

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "common/sampler.hpp"

namespace {

void check(ssize_t result, const char* call) {
  if (result < 0) {
    throw std::runtime_error(std::string(call) + ": " + fi_strerror(static_cast<int>(-result)));
  }
}

struct release {
  void operator()(fi_info* info) const { fi_freeinfo(info); }
  void operator()(auto* object) const { fi_close(&object->fid); }
};

template <typename T>
using owned = std::unique_ptr<T, release>;

/// Calls a libfabric function that makes an object through its last two parameters.
template <typename T, typename... Params, typename... Args>
owned<T> create(const char* name, int (*call)(Params...), Args... args) {
  T* object = nullptr;
  check(call(args..., &object, nullptr), name);
  return owned<T>(object);
}

owned<fi_info> find_provider() {
  const owned<fi_info> hints(fi_allocinfo());
  hints->caps = FI_MSG;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = FI_ORDER_SAS;
  hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  // `net` became `tcp` in 1.18. Left alone, libfabric might layer the slower ofi_rxm over either.
  hints->fabric_attr->prov_name = strdup(fi_version() < FI_VERSION(1, 18) ? "net" : "tcp");
  fi_info* found = nullptr;
  check(fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", nullptr, FI_SOURCE, hints.get(), &found),
        "fi_getinfo");
  const owned<fi_info> offers(found);
  for (const fi_info* offer = found; offer != nullptr; offer = offer->next) {
    if (std::strcmp(offer->fabric_attr->prov_name, hints->fabric_attr->prov_name) == 0) {
      return owned<fi_info>(fi_dupinfo(offer));
    }
  }
  throw std::runtime_error("libfabric has no native reliable TCP provider");
}

/// An endpoint with one peer. Operations are posted, then all awaited together.
class channel {
 public:
  using address = std::array<std::byte, 64>;

  channel() {
    const owned<fi_info> info = find_provider();
    fi_cq_attr queue_attr{};
    queue_attr.format = FI_CQ_FORMAT_CONTEXT;
    fi_av_attr peers_attr{};
    fabric_ = create<fid_fabric>("fi_fabric", fi_fabric, info->fabric_attr);
    domain_ = create<fid_domain>("fi_domain", fi_domain, fabric_.get(), info.get());
    queue_ = create<fid_cq>("fi_cq_open", fi_cq_open, domain_.get(), &queue_attr);
    peers_ = create<fid_av>("fi_av_open", fi_av_open, domain_.get(), &peers_attr);
    endpoint_ = create<fid_ep>("fi_endpoint", fi_endpoint, domain_.get(), info.get());
    check(fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
    check(fi_ep_bind(endpoint_.get(), &peers_->fid, 0), "fi_ep_bind");
    check(fi_enable(endpoint_.get()), "fi_enable");
  }

  address name() const {
    address own{};
    std::size_t length = own.size();
    check(fi_getname(&endpoint_->fid, own.data(), &length), "fi_getname");
    return own;
  }

  void set_peer(const address& peer) {
    check(fi_av_insert(peers_.get(), peer.data(), 1, &peer_, 0, nullptr), "fi_av_insert");
  }

  template <typename T>
  void post_send(std::span<T> data) {
    post("fi_send", [&] {
      return fi_send(endpoint_.get(), data.data(), data.size_bytes(), nullptr, peer_, nullptr);
    });
  }

  template <typename T>
  void post_recv(std::span<T> data) {
    post("fi_recv", [&] {
      return fi_recv(endpoint_.get(), data.data(), data.size_bytes(), nullptr, FI_ADDR_UNSPEC,
                     nullptr);
    });
  }

  void wait_all() {
    while (pending_ > 0) {
      poll();
    }
  }

  void poll() {
    std::array<fi_cq_entry, 64> entries;
    const ssize_t count = fi_cq_read(queue_.get(), entries.data(), entries.size());
    if (count != -FI_EAGAIN) {
      check(count, "fi_cq_read");
      pending_ -= static_cast<std::size_t>(count);
    }
  }

 private:
  void post(const char* name, auto call) {
    ssize_t result = call();
    for (; result == -FI_EAGAIN; result = call()) {
      poll();
    }
    check(result, name);
    ++pending_;
  }

  owned<fid_fabric> fabric_;
  owned<fid_domain> domain_;
  owned<fid_cq> queue_;
  owned<fid_av> peers_;
  owned<fid_ep> endpoint_;
  fi_addr_t peer_ = FI_ADDR_UNSPEC;
  std::size_t pending_ = 0;
};

// Touched workloads do not run here, so a send's completion can be collected with the next receive.
void ring(channel& link, bench::trial& trial) {
  bench::payload& data = trial.data();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    if (trial.rank() == 0) {
      link.post_send(data.out());
    }
    link.post_recv(data.in());
    link.wait_all();
    if (trial.rank() == 1) {
      link.post_send(data.out());
    }
  }
  link.wait_all();
}

void stream(channel& link, bench::trial& trial) {
  bench::payload& data = trial.data();
  const std::size_t window = trial.work().window;
  std::uint32_t signal = 0;
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    if (trial.rank() == 0) {
      for (std::size_t i = 0; i < window; ++i) {
        link.post_send(data.out(i));
      }
      link.post_recv(std::span(&signal, 1));
    } else {
      for (std::size_t i = 0; i < window; ++i) {
        link.post_recv(data.in(i));
      }
      link.wait_all();
      link.post_send(std::span(&signal, 1));
    }
    link.wait_all();
  }
}

void run_pass(channel& link, bench::trial& trial) {
  const bench::workload& work = trial.work();
  if (work.kind == bench::pattern::ring && !work.touched) {
    ring(link, trial);
  } else if (work.kind == bench::pattern::stream && !work.touched) {
    stream(link, trial);
  } else {
    throw bench::unsupported(work);
  }
}

int take_samples(const bench::plan& plan) {
  if (plan.work.empty()) {
    return 0;
  }
  channel link;
  bench::board board(plan.directory, bench::board::any_rank, 2, [&] { link.poll(); });
  for (const int rank : {0, 1}) {
    const channel::address name = board.broadcast(rank, link.name());
    if (rank != board.rank()) {
      link.set_peer(name);
    }
  }
  bench::take_samples(plan, board, [&](bench::trial& trial) { run_pass(link, trial); });
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return bench::run_side(argc, argv, take_samples); }
