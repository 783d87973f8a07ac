#include "fabric/ofi/ofi_link.hpp"

#include "fabric/connect/descriptor_watch.hpp"
#include "fabric/copy.hpp"
#include "fabric/ofi/ofi_transport.hpp"
#include "fabric/ofi/sockets.hpp"
#include "fabric/secret.hpp"

#include <fmt/core.h>
#include <rdma/fi_rma.h>

#include <algorithm>

namespace cofab::fabric {
namespace {

using namespace std::chrono_literals;
using ofi::frame_header;
using ofi::post;

/// From this size a body is sent from where it lies.
constexpr std::size_t smallest_borrowed_body = 8192;
constexpr std::size_t largest_transfer = std::size_t{1} << 30;
// A socket provider moves data only while both ends poll, and they poll less the longer they hear
// nothing. So its transfers go in pieces, and a receipt now and then keeps the peer awake.
constexpr std::size_t largest_socket_transfer = std::size_t{4} << 20;
constexpr auto longest_silence = 100us;

std::optional<ip_address> socket_in(const offer& named, ofi_transport& owner) noexcept {
  sockaddr_storage address{};
  std::memcpy(&address, named.address.data(), std::min(sizeof address, named.address.size()));
  return owner.port().chosen().uses_sockets()
             ? std::optional(ip_address(reinterpret_cast<const sockaddr&>(address)))
             : std::nullopt;
}

link_limits limits_for(const ofi_transport& owner) {
  const std::size_t frame = owner.frame_limit();
  return {.frame = frame,
          .batch = std::min<std::size_t>(frame, 32768),
          .eager = std::min<std::size_t>(65536, 8 * frame),
          .borrowed = owner.can_gather() ? smallest_borrowed_body : ~std::size_t{0}};
}

ofi::backoff waits_for(const network& job, peer_id peer) {
  const rnr_options& rnr = job.settings().rnr;
  const auto seed = static_cast<std::uint32_t>(rnr.seed ? *rnr.seed : random_value<int>());
  return {rnr.backoff_min, rnr.backoff_max, {seed, job.rank(), peer}};
}

struct registered_exposure final : exposure {
  explicit registered_exposure(ofi_transport& transport) : owner(transport) {
    owner.count_unsettled(1);
  }
  ~registered_exposure() override { owner.count_unsettled(-1); }

  ofi_transport& owner;
  ofi::registration memory;
};

}  // namespace

ofi_link::ofi_link(ofi_transport& owner, const link_terms& terms)
    : transport_link(limits_for(owner)),
      owner_(owner),
      peer_(terms.peer),
      dialled_(terms.dialled),
      own_endpoint_(std::static_pointer_cast<fid_ep>(std::exchange(terms.ours.endpoint, {}))),
      endpoint_(own_endpoint_ ? own_endpoint_.get() : &owner.endpoint_for(terms.side_channel)),
      our_socket_(socket_in(owner.port().describe(*endpoint_), owner)),
      their_socket_(socket_in(terms.theirs, owner)),
      address_(owner.port().add_peer(terms.theirs)),
      token_(terms.token),
      our_slot_(terms.theirs.slot),
      // Hardware completes a send only after a round trip, and its frames are small.
      most_in_flight_(owner.port().chosen().traits->hardware ? 32 : 16),
      most_unconfirmed_(owner.most_unconfirmed()),
      waits_(waits_for(owner.host().owner, peer_)) {
  owner_.add(peer_, *this);
  owner_.count_unsettled(1);
}

ofi_link::~ofi_link() {
  owner_.remove(peer_, *this);
  for (const auto* posts : {&frames_, &others_, &early_}) {
    for (post* each : *posts) {
      each->owner = nullptr;
      if (each->now != post::stage::with_provider) {
        owner_.pool().give_back(*each);
      }
    }
  }
  owner_.count_unsettled(-static_cast<int>(with_provider_) - (up_ ? 0 : 1));
}

std::string ofi_link::description() const { return "libfabric " + owner_.port().chosen().name(); }

remote_writer* ofi_link::writer() noexcept { return owner_.uses_rma() ? this : nullptr; }

void ofi_link::activate() noexcept {
  if (!dialled_) {
    transmit({}, {});
  }
  // A provider that finds no descriptor for its connection only tries again, for ever.
  if (owner_.port().chosen().uses_sockets()) {
    watch_descriptors(owner_.events(), opening_watch_,
                      [this](failure why) { stop(std::move(why.reason), why.code); });
  }
}

bool ofi_link::transmit(bytes head, bytes body) noexcept {
  if (!has_capacity(1) || (backing_off_ && !room_promised_)) {
    return false;
  }
  room_promised_ = false;
  silent_bytes_ = 0;
  const bool wants_receipt = most_unconfirmed_ != 0 && sent_ % (most_unconfirmed_ / 2) == 0;
  post* const frame =
      begin_message(post::kind::frame,
                    wants_receipt ? frame_header::kind::wants_receipt : frame_header::kind::frame);
  if (frame == nullptr) {
    return false;
  }
  ++sent_;
  if (body.size() >= limits.borrowed) {
    frame->borrowed = std::exchange(body, {});
  }
  copy_bytes(frame->buffer + frame->length, head);
  copy_bytes(frame->buffer + frame->length + head.size(), body);
  frame->length += head.size() + body.size();
  frames_.push_back(frame);
  submit(*frame);
  return true;
}

void ofi_link::send_receipt() noexcept {
  if (post* const receipt = begin_message(post::kind::receipt, frame_header::kind::receipt)) {
    others_.push_back(receipt);
    submit(*receipt);
  }
}

void ofi_link::break_silence(const post& transfer) noexcept {
  if (!our_socket_) {
    return;
  }
  // The receiver of a message expects it, and stays awake for longer than a window's target.
  if (silent_bytes_ >= largest_socket_transfer / 2 ||
      (transfer.token != nullptr && clock::now() - silence_broken_ > longest_silence)) {
    silence_broken_ = clock::now();
    silent_bytes_ = 0;
    send_receipt();
  }
  silent_bytes_ += transfer.borrowed.size();
}

post* ofi_link::begin_message(post::kind what, frame_header::kind marked) noexcept try {
  post& message = owner_.pool().take(what, this);
  const frame_header header{token_, our_slot_, sent_, received_, marked};
  std::memcpy(message.buffer, &header, sizeof header);
  message.length = sizeof header;
  return &message;
} catch (const error& cause) {
  stop(fmt::format("cannot be sent to: {}", detail::context_of(cause)));
  return nullptr;
}

std::unique_ptr<exposure> ofi_link::expose(std::span<std::byte> buffer) try {
  auto exposed = std::make_unique<registered_exposure>(owner_);
  exposed->memory = owner_.registrations().for_peer(peer_, buffer, exposed->region);
  return exposed;
} catch (const error&) {
  return nullptr;
}

bool ofi_link::write(transfer_id id, bytes data, remote_region target) {
  return start_transfer(post::kind::write, data, target, nullptr, id);
}

bool ofi_link::access(direction way, std::span<std::byte> local, remote_region remote,
                      void* token) {
  return start_transfer(way == direction::write ? post::kind::write : post::kind::read, local,
                        remote, token, {});
}

bool ofi_link::start_transfer(post::kind what, bytes local, remote_region remote, void* token,
                              transfer_id id) try {
  ofi::registration registered =
      owner_.registrations().for_us(local, what == post::kind::read ? FI_READ : FI_WRITE);
  post& next = owner_.pool().take(what, this);
  next.borrowed_registration = std::move(registered);
  next.token = token;
  next.transfer = id;
  next.target = remote;
  next.rest = local;
  take_next_piece(next);
  others_.push_back(&next);
  submit(next);
  return true;
} catch (const error&) {
  return false;
}

void ofi_link::take_next_piece(post& transfer) noexcept {
  transfer.target.address += transfer.borrowed.size();
  const std::size_t most = our_socket_ ? largest_socket_transfer : largest_transfer;
  transfer.borrowed = transfer.rest.first(
      std::min({transfer.rest.size(), most, owner_.port().info().ep_attr->max_msg_size}));
  transfer.rest = transfer.rest.subspan(transfer.borrowed.size());
  break_silence(transfer);
}

void ofi_link::submit(post& next) noexcept {
  if (!deferred_.empty() || !hand_to_provider(next)) {
    defer(next);
  }
}

void ofi_link::defer(post& next) noexcept {
  if (deferred_.empty()) {
    owner_.retry_soon(*this);
  }
  deferred_.push_back(&next);
}

bool ofi_link::retry() noexcept {
  if (resume_at_ && clock::now() < *resume_at_) {
    return !stopped_;
  }
  resume_at_.reset();
  const auto refused =
      std::ranges::find_if_not(deferred_, [this](post* next) { return hand_to_provider(*next); });
  deferred_.erase(deferred_.begin(), refused);
  if (deferred_.empty() || stopped_) {
    return false;
  }
  // Turning operations away is all that this provider shows of its back-off.
  if (up_ && owner_.port().policy().resend == rnr_resend::provider) {
    rnr_counts_.events += backing_off_ ? 0 : 1;
    hinder(*deferred_.front());
  }
  return true;
}

bool ofi_link::hand_to_provider(post& next) noexcept {
  if (stopped_) {
    return false;
  }
  const iovec borrowed{const_cast<std::byte*>(next.borrowed.data()), next.borrowed.size()};
  ssize_t status = 0;
  if (next.what == post::kind::frame || next.what == post::kind::receipt) {
    const std::array pieces{iovec{next.buffer, next.length}, borrowed};
    std::array<void*, 2> descriptors{next.descriptor, nullptr};
    const fi_msg message{
        pieces.data(), descriptors.data(), next.borrowed.empty() ? 1U : 2U, address_, &next, 0};
    status = fi_sendmsg(endpoint_, &message, FI_COMPLETION);
  } else {
    void* descriptor = ofi::descriptor_of(next.borrowed_registration);
    const fi_rma_iov target{next.target.address, borrowed.iov_len, next.target.key};
    const fi_msg_rma message{&borrowed, &descriptor, 1, address_, &target, 1, &next, 0};
    const std::uint64_t write_flags =
        next.token != nullptr ? FI_COMPLETION | FI_DELIVERY_COMPLETE : owner_.write_flags();
    status = next.what == post::kind::read ? fi_readmsg(endpoint_, &message, FI_COMPLETION)
                                           : fi_writemsg(endpoint_, &message, write_flags);
  }
  if (status == 0) {
    rnr_counts_.resends += next.now == post::stage::refused ? 1 : 0;
    next.now = post::stage::with_provider;
    ++with_provider_;
    owner_.count_unsettled(1);
  } else if (status != -FI_EAGAIN) {
    stop("cannot be sent to: " + ofi::describe_status(status),
         status == -FI_EMFILE ? errc::limit_exceeded : errc::peer_failed);
  }
  return status == 0;
}

void ofi_link::on_completed(post& done, int status) noexcept {
  --with_provider_;
  owner_.count_unsettled(-1);
  quiet_since_.reset();
  if (status == FI_ENORX) [[unlikely]] {
    on_refused(done);
    return;
  }
  if (status != 0) [[unlikely]] {
    done.now = post::stage::lost;
    stop("lost its connection: " + ofi::describe_status(status));
    return;
  }
  done.now = post::stage::completed;
  if (std::exchange(done.hindered, false)) [[unlikely]] {
    backing_off_ = --hindered_ != 0;
    waits_.reset();
  }
  if (done.what == post::kind::frame) {
    while (!frames_.empty() && frames_.front()->now == post::stage::completed && !failed_) {
      owner_.pool().give_back(*frames_.front());
      frames_.erase(frames_.begin());
      ++left_;
    }
  } else if (done.what != post::kind::receipt && !done.rest.empty()) {
    take_next_piece(done);
    submit(done);
  } else {
    const bool transfer = done.what != post::kind::receipt;
    const transfer_id id = done.transfer;
    void* const token = done.token;
    others_.erase(std::ranges::find(others_, &done));
    owner_.pool().give_back(done);
    if (link_events& events = owner_.host().events; transfer) {
      token != nullptr ? events.on_accessed(token) : events.on_written(peer_, id);
    }
  }
}

void ofi_link::on_refused(post& refused) noexcept {
  ++rnr_counts_.events;
  const rnr_policy& policy = owner_.port().policy();
  if (policy.resend != rnr_resend::cofab) {
    // What is ahead of the lost packet may still arrive, and counts. Nothing behind it ever will.
    refused.now = post::stage::lost;
    stopped_ = true;
    owner_.host().on_broken(
        peer_,
        fmt::format("had no receive buffer after {} retries by the NIC, and with rnr.resend = none "
                    "the dropped packet ends the link",
                    policy.retry.value_or(0)),
        errc::receiver_not_ready);
    return;
  }
  refused.now = post::stage::refused;
  hinder(refused);
  defer(refused);
  if (!resume_at_) {
    resume_at_ = clock::now() + waits_.next();
  }
}

void ofi_link::hinder(post& held) noexcept {
  hindered_ += std::exchange(held.hindered, true) ? 0 : 1;
  backing_off_ = true;
}

void ofi_link::stop(std::string reason, errc code) noexcept {
  stopped_ = failed_ = true;
  owner_.host().on_broken(peer_, std::move(reason), code);
}

void ofi_link::sever(bool host_is_silent) noexcept {
  // A client cuts its connection by closing its endpoint. Through a shared one, the connection may
  // serve other links too.
  const bool needed = own_endpoint_ ? !dialled_ : host_is_silent;
  if (needed && our_socket_ && their_socket_ && !std::exchange(severed_, true)) {
    ofi::shut_down_connections_to(*their_socket_);
    ofi::shut_down_connections_at(*our_socket_, their_socket_);
  }
}

// If an endpoint closes while a caller has yet to introduce itself, the provider later reads freed
// memory.
bool ofi_link::can_close_own_endpoint() noexcept {
  constexpr unsigned most_checks = 256;
  return !our_socket_ || !ofi::shut_down_connections_at(*our_socket_) ||
         ++closing_checks_ == most_checks;
}

bool ofi_link::wind_down(bool complete) noexcept {
  stopped_ = true;
  owner_.poll();
  if (!has_gone_quiet(complete && !severed_) ||
      (own_endpoint_ && dialled_ && !can_close_own_endpoint())) {
    return false;
  }
  // The peer may be alive, so neither it nor the provider may be left a way into callers' buffers.
  owner_.registrations().revoke(peer_);
  own_endpoint_.reset();
  const bool outsider = owner_.host().is_outside_job(peer_);
  // EFA numbers the messages to an address, so one that may connect again must stay known.
  const bool forget =
      owner_.port().chosen().is_efa() ? with_provider_ != 0 || (outsider && !complete) : outsider;
  owner_.port().release_peer(address_, forget);
  for (post* each : others_) {
    each->borrowed_registration.reset();
  }
  return true;
}

// No provider says that a peer is gone, so we go by silence. What a killed process had sent may
// still be in the kernel, and some providers never complete what was posted to it.
bool ofi_link::has_gone_quiet(bool complete) noexcept {
  if (complete && with_provider_ == 0) {
    return true;
  }
  const auto now = clock::now();
  if (!quiet_since_) {
    quiet_since_ = now;
    quiet_checks_ = 0;
  }
  return ++quiet_checks_ >= 16 && now - *quiet_since_ > (with_provider_ == 0 ? 20ms : 200ms);
}

}  // namespace cofab::fabric
