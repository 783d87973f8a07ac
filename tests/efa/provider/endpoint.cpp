#include "objects.hpp"

#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>

#include <algorithm>
#include <cstring>

namespace cofab::simulated_efa {
namespace {

constexpr std::size_t retry_for_ever = 7;
constexpr int max_msg_size_option = 12;

/// A transfer moves in pieces, so that a process can die in the middle of one.
constexpr std::size_t piece = std::size_t{4} << 20;

/// What `efa-direct` leaves in a context while the operation is its own.
constexpr std::byte scribble{0xef};

int error_of(verdict how) noexcept {
  switch (how) {
    case verdict::done:
      return 0;
    case verdict::not_ready:
      return FI_ENORX;
    case verdict::bad_local_key:
    case verdict::bad_remote_key:
      return FI_EINVAL;
    case verdict::unreachable:
      return FI_EHOSTUNREACH;
    default:
      return FI_ENOTCONN;
  }
}

std::span<std::byte> only_piece(const iovec* pieces, std::size_t count) noexcept {
  if (count > 1) {
    violation("gathering is not modelled");
  }
  return count == 0 ? std::span<std::byte>()
                    : std::span(static_cast<std::byte*>(pieces->iov_base), pieces->iov_len);
}

std::span<std::byte> scratch_in(void* context) noexcept {
  return {static_cast<std::byte*>(context), sizeof(fi_context2)};
}

}  // namespace

endpoint::endpoint(domain& owner, const fi_info& info)
    : fid_ep{},
      owner_(owner),
      resource_management_(!owner.direct && info.domain_attr->resource_mgmt != FI_RM_DISABLED),
      retry_(owner.direct ? retry_for_ever : 3),
      random_(static_cast<std::uint32_t>(owner.settings.seed)) {}

int endpoint::bind(struct fid& object) noexcept {
  if (enabled_) {
    return -FI_EOPBADSTATE;
  }
  switch (object.fclass) {
    case FI_CLASS_AV:
      addresses_ = static_cast<address_vector*>(reinterpret_cast<fid_av*>(&object));
      return 0;
    case FI_CLASS_CQ:
      completions_ = static_cast<completion_queue*>(reinterpret_cast<fid_cq*>(&object));
      return 0;
    case FI_CLASS_EQ:
      events_ = static_cast<event_queue*>(reinterpret_cast<fid_eq*>(&object));
      return 0;
    default:
      return -FI_EINVAL;
  }
}

int endpoint::enable() noexcept {
  if (addresses_ == nullptr || completions_ == nullptr) {
    return addresses_ == nullptr ? -FI_ENOAV : -FI_ENOCQ;
  }
  if (retry_ > retry_for_ever) {
    violation("a retry count above 7 reached the NIC");
  }
  enabled_ = true;
  return 0;
}

int endpoint::setopt(int level, int name, const void* value, std::size_t size) noexcept {
  if (level != FI_OPT_ENDPOINT || name != FI_OPT_EFA_RNR_RETRY) {
    return -FI_ENOPROTOOPT;
  }
  if (size != sizeof retry_ || enabled_) {
    return -FI_EINVAL;
  }
  if (owner_.settings.fixed_retry) {
    return -FI_ENOSYS;
  }
  std::memcpy(&retry_, value, size);
  return 0;
}

int endpoint::getopt(int level, int name, void* value, std::size_t& size) const noexcept {
  if (level != FI_OPT_ENDPOINT || (name != FI_OPT_EFA_RNR_RETRY && name != max_msg_size_option)) {
    return -FI_ENOPROTOOPT;
  }
  if (size < sizeof(std::size_t)) {
    return -FI_ETOOSMALL;
  }
  const std::size_t largest = owner_.direct ? mtu : SIZE_MAX;
  size = sizeof(std::size_t);
  std::memcpy(value, name == FI_OPT_EFA_RNR_RETRY ? &retry_ : &largest, size);
  return 0;
}

/// The checks that every operation passes before it is the provider's.
ssize_t endpoint::admit(operation& next, void* descriptor) {
  if (!enabled_) {
    return -FI_EOPBADSTATE;
  }
  if (!next.local.empty() && (descriptor != nullptr || owner_.wants_descriptors)) {
    if (!owner_.registrations.contains(descriptor)) {
      return -FI_EINVAL;
    }
    next.local_key = static_cast<memory_region*>(descriptor)->key;
  }
  if (next.way == FI_RECV) {
    if (receives_.size() == owner_.settings.buffers) {
      return -FI_EAGAIN;
    }
  } else if (next.to >= addresses_->peers.size() || !addresses_->peers[next.to]) {
    return -FI_EINVAL;
  } else if (outstanding_.size() == transmit_depth ||
             clock::now() < addresses_->peers[next.to]->backing_off_until) {
    return -FI_EAGAIN;
  }
  if (owner_.direct) {
    if (next.context == nullptr) {
      violation("an operation lacks the context that FI_CONTEXT2 demands");
    }
    std::ranges::fill(scratch_in(next.context), scribble);
  }
  return 0;
}

ssize_t endpoint::recv(std::span<std::byte> buffer, void* descriptor, void* context) {
  operation next{.way = FI_RECV, .local = buffer, .context = context};
  if (const ssize_t status = admit(next, descriptor); status != 0) {
    return status;
  }
  receives_.push_back(std::move(next));
  if (owner_.direct) {
    owner_.nic.add_buffers(1);
  }
  return 0;
}

ssize_t endpoint::send(const fi_msg& message) {
  operation next{.way = FI_SEND,
                 .local = only_piece(message.msg_iov, message.iov_count),
                 .context = message.context,
                 .to = message.addr};
  if (next.local.size() > mtu) {
    if (!owner_.direct) {
      violation("sends of several packets are not modelled");
    }
    return -FI_EMSGSIZE;
  }
  if (const ssize_t status = admit(next, message.desc ? *message.desc : nullptr); status != 0) {
    return status;
  }
  if (++sends_ == owner_.settings.fault_after) {
    raise_fault(2);
    return 0;
  }
  if (sends_ == owner_.settings.stale_key_after) {
    raise_fault(4111);
  }
  next.sequence = addresses_->peers[next.to]->next_sequence++;
  if (!advance(next)) {
    outstanding_.push_back(std::move(next));
  }
  return 0;
}

void endpoint::raise_fault(int code) {
  if (events_ == nullptr) {
    violation("a fault occurred, and no event queue is bound");
  }
  fi_eq_err_entry fault{};
  fault.err = FI_EIO;
  fault.prov_errno = code;
  events_->faults.push_back(fault);
}

ssize_t endpoint::transfer(std::uint64_t way, const fi_msg_rma& message, std::uint64_t flags) {
  operation next{.way = way,
                 .local = only_piece(message.msg_iov, message.iov_count),
                 .context = message.context,
                 .to = message.addr};
  if (message.rma_iov_count != 1 || message.rma_iov->len != next.local.size()) {
    return -FI_EINVAL;
  }
  if (owner_.direct && next.local.size() > largest_direct_transfer) {
    return -FI_EMSGSIZE;
  }
  if (const ssize_t status = admit(next, message.desc ? *message.desc : nullptr); status != 0) {
    return status;
  }
  ++tally().transfers;
  const device& target = addresses_->peers[next.to]->nic;
  next.remote = *message.rma_iov;
  next.polls_to_wait = 1 + random_() % 3;  // So that later sends and transfers overtake it.
  next.target_polls = target.health() == verdict::done ? target.polls() : 0;
  operation& queued = outstanding_.emplace_back(std::move(next));
  if (!owner_.direct && way == FI_WRITE && (flags & FI_DELIVERY_COMPLETE) == 0) {
    finish(queued, verdict::done);
    queued.staged.assign(queued.local.begin(), queued.local.end());
    queued.local = queued.staged;
    queued.local_key = 0;
    queued.polls_to_wait += 64;
  }
  return 0;
}

bool endpoint::advance(operation& next) {
  peer* const to = addresses_->peers[next.to].get();
  if (const verdict health = to ? to->nic.health() : verdict::unreachable;
      health != verdict::done) {
    return finish(next, health);
  }
  // The NIC checks the key each time it reads the buffer.
  if (next.local_key != 0 &&
      !owner_.nic.allows(next.local_key, reinterpret_cast<std::uintptr_t>(next.local.data()),
                         next.local.size(), next.way)) {
    return finish(next, verdict::bad_local_key);
  }
  return next.way == FI_SEND ? advance_send(next, *to) : advance_transfer(next, *to);
}

bool endpoint::advance_send(operation& next, peer& to) {
  if (next.refusals != 0 && clock::now() < to.backing_off_until) {
    return false;
  }
  ++tally().transmissions;
  const bool forced = next.retries == 0 && chance(owner_.settings.rnr_percent);
  if (!forced &&
      to.nic.deposit(owner_.nic.name().qkey, next.sequence, next.local) == verdict::done) {
    to.wait = next.refusals != 0 ? std::chrono::microseconds() : to.wait;
    return finish(next, verdict::done);
  }
  const bool endless = retry_ == retry_for_ever || owner_.settings.fixed_retry;
  if (endless || (!forced && next.retries++ < retry_)) {
    return false;
  }
  ++tally().not_ready;
  if (!resource_management_) {
    return finish(next, verdict::not_ready);
  }
  // A packet's first refusal only queues it again.
  next.retries = 0;
  if (next.refusals++ != 0 && clock::now() >= to.backing_off_until) {
    const start_up_settings& waits = start_up_settings::get();
    to.wait = std::min(std::max(2 * to.wait, waits.first_wait), waits.longest_wait);
    to.backing_off_until = clock::now() + to.wait;
  }
  return false;
}

/// `efa` may emulate RMA, and then nothing moves until the target polls.
bool endpoint::awaits_target(const operation& transfer) const noexcept {
  const peer* const to = addresses_->peers[transfer.to].get();
  return !owner_.direct && to->nic.health() == verdict::done &&
         to->nic.polls() == transfer.target_polls;
}

bool endpoint::advance_transfer(operation& next, peer& to) {
  if (awaits_target(next)) {
    to.nic.ring();
    return false;
  }
  if (next.polls_to_wait != 0) {
    --next.polls_to_wait;
    return false;
  }
  const auto part = next.local.first(std::min(piece, next.local.size()));
  const verdict how =
      to.nic.copy(owner_.nic.name().qkey, next.way == FI_WRITE ? FI_REMOTE_WRITE : FI_REMOTE_READ,
                  part, next.remote.addr, next.remote.key);
  next.local = next.local.subspan(part.size());
  next.remote.addr += part.size();
  return (how != verdict::done || next.local.empty()) && finish(next, how);
}

bool endpoint::finish(const operation& over, verdict how) {
  if (over.staged.empty()) {
    fi_cq_err_entry entry{};
    entry.err = error_of(how);
    entry.prov_errno = static_cast<int>(how);
    report(over, entry);
  }
  return true;
}

void endpoint::report(const operation& over, fi_cq_err_entry entry) {
  if (owner_.direct &&
      std::ranges::count(scratch_in(over.context), scribble) != sizeof(fi_context2)) {
    violation("a context was changed while the provider owned it");
  }
  entry.op_context = over.context;
  entry.flags = over.way | (over.way == FI_SEND || over.way == FI_RECV ? FI_MSG : FI_RMA);
  queue<fi_cq_err_entry>& entries = completions_->entries;
  if (entries.size() == completions_->size) {
    violation("the completion queue overran");
  }
  // Only the receives of `efa` complete in order.
  const bool overtakes = (owner_.direct || over.way != FI_RECV) && !entries.empty() && chance(25);
  const auto lead = overtakes ? 1 + random_() % std::min<std::size_t>(entries.size(), 4) : 0;
  tally().reordered += overtakes && over.way == FI_RECV ? 1 : 0;
  entries.insert(entries.end() - static_cast<std::ptrdiff_t>(lead), entry);
}

void endpoint::deliver(std::span<const std::byte> message) {
  const operation& posted = receives_.front();
  fi_cq_err_entry entry{};
  if (posted.local_key != 0 &&
      !owner_.nic.allows(posted.local_key, reinterpret_cast<std::uintptr_t>(posted.local.data()),
                         posted.local.size(), FI_RECV)) {
    finish(posted, verdict::bad_local_key);
  } else {
    entry.len = std::min(message.size(), posted.local.size());
    entry.err = entry.len < message.size() ? FI_ETRUNC : 0;
    std::ranges::copy(message.first(entry.len), posted.local.begin());
    report(posted, entry);
  }
  receives_.pop_front();
}

void endpoint::take_packets() {
  device& nic = owner_.nic;
  std::size_t taken = 0;
  for (const packet* next = nullptr; (next = nic.oldest_packet()) != nullptr; ++taken) {
    const auto message = std::span(next->data).first(next->size);
    if (owner_.direct) {
      deliver(message);
    } else {
      stream& from = streams_[next->source];
      from.early[next->sequence].assign(message.begin(), message.end());
      for (; from.early.contains(from.next); ++from.next) {
        unexpected_.push_back(std::move(from.early.extract(from.next).mapped()));
      }
    }
    nic.drop_oldest_packet();
  }
  if (!owner_.direct) {
    // Its own buffers are first posted here, not when the endpoint is enabled.
    nic.add_buffers(std::exchange(polled_, true) ? taken : owner_.settings.buffers);
  }
  for (; !unexpected_.empty() && !receives_.empty(); unexpected_.pop_front()) {
    deliver(unexpected_.front());
  }
}

void endpoint::progress() {
  if (enabled_) {
    owner_.nic.count_poll();
    take_packets();
    outstanding_.remove_if([this](operation& next) { return advance(next); });
  }
}

// A send that waits for its receiver wakes nobody, so the caller needs a timeout.
int endpoint::trywait() noexcept {
  owner_.nic.arm();
  const bool busy = owner_.nic.oldest_packet() != nullptr || !completions_->entries.empty() ||
                    (!unexpected_.empty() && !receives_.empty()) ||
                    std::ranges::any_of(outstanding_, [this](const operation& each) {
                      return each.way != FI_SEND && !awaits_target(each);
                    });
  return busy ? -FI_EAGAIN : 0;
}

void endpoint::forget(fi_addr_t removed) {
  if (!owner_.direct) {
    outstanding_.remove_if([removed](const operation& each) { return each.to == removed; });
  }
}

}  // namespace cofab::simulated_efa
