#include "fabric/ofi/ofi_transport.hpp"

#include <algorithm>

namespace cofab::fabric {
namespace {

using namespace std::chrono_literals;
using ofi::post;

constexpr std::size_t receive_buffers = 32;

}  // namespace

ofi_transport::ofi_transport(const transport_host& host, reactor& events, provider chosen)
    : host_(host),
      reactor_(events),
      port_(std::move(chosen)),
      pool_(port_,
            std::min(port_.chosen().traits->frame_limit, port_.info().ep_attr->max_msg_size)) {
  while (unposted_receives_.size() < std::min(receive_buffers, port_.info().rx_attr->size)) {
    unposted_receives_.push_back(&pool_.take(post::kind::receive, nullptr));
  }
  post_receives();
}

ofi_transport::~ofi_transport() {
  disarm();
  port_.close();
}

offer ofi_transport::make_offer(peer_id peer, bool, std::vector<unique_fd>&) {
  offer ours = port_.describe();
  ours.slot = peer;
  return ours;
}

std::unique_ptr<transport_link> ofi_transport::open(const link_terms& terms) {
  return std::make_unique<ofi_link>(*this, terms);
}

std::size_t ofi_transport::frame_limit() const noexcept {
  return pool_.buffer_size() - sizeof(ofi::frame_header);
}

bool ofi_transport::can_gather() const noexcept {
  return !port_.registers_locally() && port_.info().tx_attr->iov_limit >= 2;
}

bool ofi_transport::uses_rma() const noexcept {
  // On the shm provider, a write to a dead peer holds up the writes to all others for ever.
  return port_.chosen().traits->name != "shm";
}

std::unique_ptr<exposure> ofi_transport::expose(std::span<std::byte> buffer) try {
  struct lasting_exposure final : exposure {
    ofi::registration memory;
  };
  if (!uses_rma()) {
    return nullptr;
  }
  auto exposed = std::make_unique<lasting_exposure>();
  exposed->memory =
      port_.register_for_peers(buffer, FI_REMOTE_WRITE | FI_REMOTE_READ, exposed->region);
  return exposed;
} catch (const error&) {
  return nullptr;
}

std::uint64_t ofi_transport::write_flags() const noexcept {
  // Where a send cannot overtake a write, we need not wait for the target to confirm the data.
  const bool ordered = (port_.info().tx_attr->msg_order & FI_ORDER_SAW) != 0;
  return FI_COMPLETION | (ordered ? 0 : FI_DELIVERY_COMPLETE);
}

void ofi_transport::add(peer_id peer, ofi_link& added) {
  links_.resize(std::max<std::size_t>(links_.size(), peer + 1));
  links_[peer] = &added;
}

void ofi_transport::remove(peer_id peer, ofi_link& removed) noexcept {
  links_[peer] = nullptr;
  std::erase(retrying_, &removed);
}

bool ofi_transport::poll() noexcept {
  // Reposting waits until now, so that it does not delay the answer to the last frame.
  post_receives();
  std::array<fi_cq_msg_entry, 32> entries;
  const ssize_t count = fi_cq_read(port_.completions(), entries.data(), entries.size());
  for (ssize_t i = 0; i < count; ++i) {
    const fi_cq_msg_entry& entry = entries[static_cast<std::size_t>(i)];
    complete(entry.op_context, entry.len, 0);
  }
  if (count == -FI_EAVAIL) {
    read_error();
  }
  if (!retrying_.empty()) [[unlikely]] {
    std::erase_if(retrying_, [](ofi_link* blocked) { return !blocked->retry(); });
  }
  return count > 0 || count == -FI_EAVAIL;
}

void ofi_transport::read_error() noexcept {
  fi_cq_err_entry entry{};
  if (fi_cq_readerr(port_.completions(), &entry, 0) > 0) {
    complete(entry.op_context, 0, entry.err != 0 ? entry.err : FI_EOTHER);
  }
}

void ofi_transport::complete(void* context, std::size_t length, int status) noexcept {
  if (context == nullptr) {
    return;
  }
  post& done = *static_cast<post*>(context);
  if (done.what != post::kind::receive) {
    if (done.owner != nullptr) {
      done.owner->on_completed(done, status);
    } else {
      pool_.give_back(done);
    }
    return;
  }
  unposted_receives_.push_back(&done);
  ofi::frame_header header;
  if (length >= sizeof header && length <= pool_.buffer_size()) {
    std::memcpy(&header, done.buffer, sizeof header);
    if (header.slot < links_.size() && links_[header.slot] != nullptr) {
      links_[header.slot]->on_frame(header, bytes(done.buffer, length).subspan(sizeof header));
    }
  }
}

void ofi_transport::post_receives() noexcept {
  while (!unposted_receives_.empty()) {
    post& next = *unposted_receives_.back();
    if (fi_recv(port_.get(), next.buffer, pool_.buffer_size(), next.descriptor, FI_ADDR_UNSPEC,
                &next) != 0) {
      return;
    }
    unposted_receives_.pop_back();
  }
}

std::chrono::nanoseconds ofi_transport::arm(std::chrono::nanoseconds idle) noexcept {
  // A large transfer is silent until it ends, and waking us for each packet would slow its sender.
  if (poll() || (unsettled_ != 0 && idle < 2ms)) {
    return 0ns;
  }
  const auto back_off = std::clamp<std::chrono::nanoseconds>(idle / 8, 50us, 4ms);
  if (port_.wait_descriptors().empty()) {
    return back_off;
  }
  if (!port_.try_wait()) {
    return 0ns;
  }
  // Watched only while we sleep: otherwise every packet would pay for telling a second epoll set.
  bool all_armed = true;
  for (const int descriptor : port_.wait_descriptors()) {
    all_armed &= reactor_.wake_on(descriptor);
    armed_descriptors_.push_back(descriptor);
  }
  const bool settled = unsettled_ == 0 && retrying_.empty() && unposted_receives_.empty();
  return all_armed && settled ? std::chrono::nanoseconds::max() : back_off;
}

void ofi_transport::disarm() noexcept {
  for (const int descriptor : armed_descriptors_) {
    reactor_.stop_waking_on(descriptor);
  }
  armed_descriptors_.clear();
}

}  // namespace cofab::fabric
