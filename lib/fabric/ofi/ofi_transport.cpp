#include "fabric/ofi/ofi_transport.hpp"

#include <algorithm>

namespace cofab::fabric {
namespace {

using namespace std::chrono_literals;
using ofi::post;

constexpr std::size_t usual_receive_buffers = 32;
constexpr std::size_t receive_buffers_for_one_link = 4;

/// The buffers of these are posted again only at the next poll.
constexpr std::size_t completions_per_poll = 32;

/// A link may always be this far ahead of its peer, which is more than the parts of two messages.
constexpr std::size_t least_unconfirmed = 32;
/// Buffers that a peer's receipts may take.
constexpr std::size_t receipt_allowance = 4;

std::optional<ip_address> without_port(const std::optional<ip_address>& local) noexcept {
  return local ? std::optional(local->with_port(0)) : std::nullopt;
}

}  // namespace

ofi_transport::ofi_transport(const transport_host& host, reactor& events,
                             const std::optional<ip_address>& local)
    : host_(host),
      reactor_(events),
      port_(choose_provider(host.owner.settings(), local), host.owner.settings().rnr),
      pool_(port_, port_.largest_send()),
      registrations_(port_, *host.owner.registry()),
      first_address_(without_port(local)) {
  stock(*port_.get(), receive_buffers());
  // EFA posts its own buffers at the first read, and until then is not ready for anything.
  poll();
}

ofi_transport::~ofi_transport() {
  disarm();
  registrations_.clear();
  further_endpoints_.clear();
  spare_endpoints_.clear();
  if (!port_.close()) {
    pool_.close_registrations();
    port_.close();
  }
}

void ofi_transport::stock(fid_ep& receiver, std::size_t buffers) {
  for (; buffers != 0; --buffers) {
    post& added = pool_.take(post::kind::receive, nullptr);
    added.receiver = &receiver;
    unposted_receives_.push_back(&added);
  }
}

ofi::handle<fid_ep> ofi_transport::open_endpoint(const std::optional<ip_address>& local,
                                                 std::size_t buffers) {
  const provider& chosen = port_.chosen();
  ofi::handle<fid_ep> opened = host_.owner.settings().interface.empty()
                                   ? port_.open_beside(*chosen.moved_to(local))
                                   : port_.open_beside(*chosen.info);
  stock(*opened, buffers);
  return opened;
}

// A client's is new, so that its address names one connection. A server uses its own again, since
// libfabric 1.17 leaks with each that is opened.
std::shared_ptr<fid_ep> ofi_transport::own_endpoint(const std::optional<ip_address>& local,
                                                    bool dialled) {
  if (dialled) {
    return {open_endpoint(local, receive_buffers_for_one_link).release(), [this](fid_ep* done) {
              pool_.orphan_receives_of(done);
              ofi::closer()(done);
            }};
  }
  ofi::handle<fid_ep> taken;
  const auto spare = std::ranges::find(spare_endpoints_, local, &endpoint_list::value_type::first);
  if (spare != spare_endpoints_.end()) {
    taken = std::move(spare->second);
    spare_endpoints_.erase(spare);
  } else {
    taken = open_endpoint(local, receive_buffers_for_one_link);
  }
  return {taken.release(),
          [this, local](fid_ep* done) { spare_endpoints_.emplace_back(local, done); }};
}

fid_ep& ofi_transport::endpoint_for(const channel& side_channel) {
  const auto local = without_port(side_channel.own_address());
  if (local == first_address_ || !port_.chosen().uses_sockets() ||
      !host_.owner.settings().interface.empty()) {
    return *port_.get();
  }
  for (const auto& [address, opened] : further_endpoints_) {
    if (address == local) {
      return *opened;
    }
  }
  return *further_endpoints_.emplace_back(local, open_endpoint(local, receive_buffers())).second;
}

std::size_t ofi_transport::receive_buffers() const noexcept {
  // On efa-direct ours are the only ones, and a packet that finds none is refused.
  const std::size_t wanted =
      port_.chosen().traits->rnr == rnr_style::sender_resends
          ? std::clamp<std::size_t>((least_unconfirmed + receipt_allowance) * host_.owner.size(),
                                    512, 1024)
          : usual_receive_buffers;
  return std::min(wanted, port_.info().rx_attr->size);
}

// A frame that meets RNR has its place in the sequence, and cannot be taken back at a deadline. So
// with a deadline each sender keeps to its share of the receiver's buffers, and waits before that.
std::uint32_t ofi_transport::most_unconfirmed() const noexcept {
  const provider& chosen = port_.chosen();
  // Over TCP, the kernel keeps what the receiver has no buffer for.
  if (!port_.policy().deadline || (!chosen.traits->hardware && chosen.traits->name != "shm")) {
    return 0;
  }
  const bool direct = chosen.traits->rnr == rnr_style::sender_resends;
  const std::size_t buffers = direct            ? receive_buffers()
                              : chosen.is_efa() ? port_.info().rx_attr->size
                                                : 0;
  const std::size_t share =
      (buffers - std::min(buffers, completions_per_poll)) / std::max(host_.owner.size() - 1, 1U);
  return static_cast<std::uint32_t>(std::max(share, least_unconfirmed + receipt_allowance) -
                                    receipt_allowance);
}

offer ofi_transport::make_offer(peer_id peer, bool dialled, const channel& side_channel,
                                link_makings& made) {
  std::shared_ptr<fid_ep> own;
  if (host_.is_outside_job(peer) && port_.chosen().has_light_endpoints()) {
    made.endpoint = own = own_endpoint(without_port(side_channel.own_address()), dialled);
  }
  offer ours = port_.describe(own ? *own : endpoint_for(side_channel));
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
  exposed->memory = port_.register_memory(buffer, FI_REMOTE_WRITE | FI_REMOTE_READ);
  exposed->region = port_.region_of(exposed->memory, buffer);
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
  registrations_.sweep();
  std::array<fi_cq_msg_entry, completions_per_poll> entries;
  const ssize_t count = fi_cq_read(port_.completions(), entries.data(), entries.size());
  for (ssize_t i = 0; i < count; ++i) {
    const fi_cq_msg_entry& entry = entries[static_cast<std::size_t>(i)];
    complete(entry.op_context, entry.len, 0);
  }
  const bool news = count > 0 || (count == -FI_EAVAIL && read_error());
  if (!retrying_.empty()) [[unlikely]] {
    std::erase_if(retrying_, [](ofi_link* blocked) { return !blocked->retry(); });
  }
  return news;
}

/// A refusal is no news: a worker that took it for some would spin through every back-off.
bool ofi_transport::read_error() noexcept {
  fi_cq_err_entry entry{};
  if (fi_cq_readerr(port_.completions(), &entry, 0) > 0) {
    complete(entry.op_context, 0, entry.err != 0 ? entry.err : FI_EOTHER);
  }
  return entry.err != FI_ENORX;
}

void ofi_transport::check_events() noexcept {
  if (const auto fault = port_.read_fault()) {
    break_all_links(*fault);
  }
}

// Nothing tells what was lost, so any link could be waiting for it.
void ofi_transport::break_all_links(const std::string& cause) noexcept {
  for (ofi_link* each : links_) {
    if (each != nullptr) {
      each->stop("is cut off by a fault of this rank's endpoint: " + cause);
    }
  }
}

void ofi_transport::complete(void* context, std::size_t length, int status) noexcept {
  if (context == nullptr) {
    return;
  }
  post& done = *static_cast<post*>(context);
  if (done.what == post::kind::receive) {
    // It may have been a frame whose sender saw success. Only a stranger sends too much.
    if (status != 0 && status != FI_ECANCELED && status != FI_ETRUNC && port_.chosen().is_efa()) {
      break_all_links(ofi::describe_status(status));
    }
    on_received(done, length);
  } else if (done.owner != nullptr) {
    done.owner->on_completed(done, status);
  } else {
    pool_.give_back(done);
  }
}

void ofi_transport::on_received(post& done, std::size_t length) noexcept try {
  bool kept = false;
  ofi::frame_header header;
  if (length >= sizeof header && length <= pool_.buffer_size()) {
    std::memcpy(&header, done.buffer, sizeof header);
    done.length = length;
    kept = header.slot < links_.size() && links_[header.slot] != nullptr &&
           links_[header.slot]->on_arrival(header, done);
  }
  if (kept) [[unlikely]] {
    stock(*done.receiver, 1);
  } else {
    unposted_receives_.push_back(&done);
  }
} catch (const error& cause) {
  break_all_links(detail::context_of(cause));
}

void ofi_transport::post_receives() noexcept {
  while (!unposted_receives_.empty()) {
    post& next = *unposted_receives_.back();
    if (next.receiver == nullptr) [[unlikely]] {
      pool_.give_back(next);
    } else if (fi_recv(next.receiver, next.buffer, pool_.buffer_size(), next.descriptor,
                       FI_ADDR_UNSPEC, &next) != 0) {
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
  check_events();
  // While sends are outstanding, the provider's own back-off ends only inside a poll.
  const auto back_off =
      std::min(std::clamp<std::chrono::nanoseconds>(idle / 8, 50us, 4ms), time_to_next_resend());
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

std::chrono::nanoseconds ofi_transport::time_to_next_resend() const noexcept {
  auto least = std::chrono::nanoseconds::max();
  for (const ofi_link* blocked : retrying_) {
    if (const auto resume = blocked->resume_time()) {
      least = std::min<std::chrono::nanoseconds>(least, *resume - ofi_link::clock::now());
    }
  }
  return std::max(least, 0ns);
}

void ofi_transport::disarm() noexcept {
  for (const int descriptor : armed_descriptors_) {
    reactor_.stop_waking_on(descriptor);
  }
  armed_descriptors_.clear();
}

}  // namespace cofab::fabric
