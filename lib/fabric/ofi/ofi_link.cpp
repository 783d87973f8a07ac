#include "fabric/ofi/ofi_link.hpp"

#include "fabric/copy.hpp"
#include "fabric/ofi/ofi_transport.hpp"

#include <rdma/fi_rma.h>

#include <algorithm>

namespace cofab::fabric {
namespace {

using namespace std::chrono_literals;
using ofi::post;

/// From this size a body is sent from where it lies.
constexpr std::size_t smallest_borrowed_body = 8192;
constexpr std::size_t largest_transfer = std::size_t{1} << 30;

/// How far ahead of a missing frame a peer can honestly be.
constexpr std::uint32_t reorder_window = 1U << 16;

link_limits limits_for(const ofi_transport& owner) {
  const std::size_t frame = owner.frame_limit();
  return {.frame = frame,
          .batch = std::min<std::size_t>(frame, 32768),
          .eager = std::min<std::size_t>(65536, 8 * frame),
          .borrowed = owner.can_gather() ? smallest_borrowed_body : ~std::size_t{0}};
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
      address_(owner.port().add_peer(terms.theirs)),
      token_(terms.token),
      our_slot_(terms.theirs.slot) {
  owner_.add(peer_, *this);
  owner_.count_unsettled(1);
}

ofi_link::~ofi_link() {
  owner_.remove(peer_, *this);
  for (const auto* posts : {&frames_, &transfers_}) {
    for (post* each : *posts) {
      each->owner = nullptr;
      if (each->completed || std::ranges::count(deferred_, each) != 0) {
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
}

bool ofi_link::transmit(bytes head, bytes body) noexcept {
  if (!has_room(0, 1)) {
    return false;
  }
  post& frame = owner_.pool().take(post::kind::frame, this);
  const ofi::frame_header header{token_, our_slot_, sent_++, received_, 0};
  if (body.size() >= limits.borrowed) {
    frame.borrowed = std::exchange(body, {});
  }
  std::memcpy(frame.buffer, &header, sizeof header);
  copy_bytes(frame.buffer + sizeof header, head);
  copy_bytes(frame.buffer + sizeof header + head.size(), body);
  frame.length = sizeof header + head.size() + body.size();
  frames_.push_back(&frame);
  submit(frame);
  return true;
}

std::unique_ptr<exposure> ofi_link::expose(std::span<std::byte> buffer) try {
  auto exposed = std::make_unique<registered_exposure>(owner_);
  exposed->memory = owner_.port().register_for_peers(buffer, FI_REMOTE_WRITE, exposed->region);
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
  ofi::registration registered = owner_.port().register_local(local);
  post& next = owner_.pool().take(what, this);
  next.borrowed_registration = std::move(registered);
  next.token = token;
  next.transfer = id;
  next.target = remote;
  next.rest = local;
  take_next_piece(next);
  transfers_.push_back(&next);
  submit(next);
  return true;
} catch (const error&) {
  return false;
}

void ofi_link::take_next_piece(post& transfer) noexcept {
  transfer.target.address += transfer.borrowed.size();
  transfer.borrowed = transfer.rest.first(std::min(
      {transfer.rest.size(), largest_transfer, owner_.port().info().ep_attr->max_msg_size}));
  transfer.rest = transfer.rest.subspan(transfer.borrowed.size());
}

void ofi_link::submit(post& next) noexcept {
  if (!deferred_.empty()) {
    deferred_.push_back(&next);
  } else if (!hand_to_provider(next)) {
    deferred_.push_back(&next);
    owner_.retry_soon(*this);
  }
}

bool ofi_link::retry() noexcept {
  const auto refused =
      std::ranges::find_if_not(deferred_, [this](post* next) { return hand_to_provider(*next); });
  deferred_.erase(deferred_.begin(), refused);
  return !deferred_.empty() && !stopped_;
}

bool ofi_link::hand_to_provider(post& next) noexcept {
  if (stopped_) {
    return false;
  }
  const iovec borrowed{const_cast<std::byte*>(next.borrowed.data()), next.borrowed.size()};
  ssize_t status = 0;
  if (next.what == post::kind::frame) {
    const std::array pieces{iovec{next.buffer, next.length}, borrowed};
    std::array<void*, 2> descriptors{next.descriptor, nullptr};
    const fi_msg message{
        pieces.data(), descriptors.data(), next.borrowed.empty() ? 1U : 2U, address_, &next, 0};
    status = fi_sendmsg(owner_.port().get(), &message, FI_COMPLETION);
  } else {
    void* descriptor = ofi::descriptor_of(next.borrowed_registration);
    const fi_rma_iov target{next.target.address, borrowed.iov_len, next.target.key};
    const fi_msg_rma message{&borrowed, &descriptor, 1, address_, &target, 1, &next, 0};
    const std::uint64_t write_flags =
        next.token != nullptr ? FI_COMPLETION | FI_DELIVERY_COMPLETE : owner_.write_flags();
    status = next.what == post::kind::read
                 ? fi_readmsg(owner_.port().get(), &message, FI_COMPLETION)
                 : fi_writemsg(owner_.port().get(), &message, write_flags);
  }
  if (status == 0) {
    ++with_provider_;
    owner_.count_unsettled(1);
  } else if (status != -FI_EAGAIN) {
    stop("cannot be sent to: " + ofi::describe_status(status));
  }
  return status == 0;
}

void ofi_link::on_completed(post& done, int status) noexcept {
  --with_provider_;
  owner_.count_unsettled(-1);
  quiet_since_.reset();
  if (status != 0) [[unlikely]] {
    done.completed = true;
    stop("lost its connection: " + ofi::describe_status(status));
  } else if (done.what == post::kind::frame) {
    done.completed = true;
    while (!frames_.empty() && frames_.front()->completed && !failed_) {
      owner_.pool().give_back(*frames_.front());
      frames_.erase(frames_.begin());
      ++left_;
    }
  } else if (!done.rest.empty()) {
    take_next_piece(done);
    submit(done);
  } else {
    const transfer_id id = done.transfer;
    void* const token = done.token;
    transfers_.erase(std::ranges::find(transfers_, &done));
    owner_.pool().give_back(done);
    link_events& events = owner_.host().events;
    token != nullptr ? events.on_accessed(token) : events.on_written(peer_, id);
  }
}

void ofi_link::stop(std::string reason) noexcept {
  stopped_ = failed_ = true;
  owner_.host().on_broken(peer_, std::move(reason));
}

void ofi_link::on_frame(const ofi::frame_header& header, bytes frame) noexcept {
  if (header.token != token_) {
    return;
  }
  quiet_since_.reset();
  if (header.sequence != received_) [[unlikely]] {
    if (header.sequence - received_ > reorder_window) {
      stop("sent a frame out of sequence");
    } else {
      early_[header.sequence].assign(frame.begin(), frame.end());
    }
    return;
  }
  confirmed_ = header.expected;
  deliver(frame);
  while (!early_.empty()) {
    const auto next = early_.extract(received_);
    if (!next) {
      break;
    }
    deliver(next.mapped());
  }
}

void ofi_link::deliver(bytes frame) noexcept {
  ++received_;
  if (up_) [[likely]] {
    owner_.host().events.on_frame(peer_, frame);
    return;
  }
  if (dialled_) {
    transmit({}, {});
  }
  up_ = true;
  owner_.count_unsettled(-1);
  owner_.host().events.on_up(peer_, *this);
}

// No provider says that a peer is gone, so we go by silence. What a killed process had sent may
// still be in the kernel, and some providers never complete what was posted to it.
bool ofi_link::wind_down(bool complete) noexcept {
  stopped_ = true;
  owner_.poll();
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
