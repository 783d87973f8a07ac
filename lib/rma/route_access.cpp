// How a route carries out puts, gets and atomics.

#include "rma/atomics.hpp"
#include "rma/window_service.hpp"

namespace cofab::detail {
namespace {

using verb = window_op::verb;

/// With several workers, a larger copy is made outside the engine, where it holds up nobody.
constexpr std::size_t largest_copy_inside = 16 << 10;

constexpr std::size_t shortest_plain_accumulate = 64;

/// A member that keeps up must not hold us for the whole of a huge put.
constexpr std::size_t bytes_per_call = 1 << 20;
constexpr std::size_t most_transfers = 64;

/// Fewer bytes than any link takes in a frame.
constexpr std::size_t least_frame = 1024;

bool writes_only(const access_op& op) noexcept {
  return op.action == verb::put || op.action == verb::accumulate;
}

}  // namespace

void route::submit(access_op& op, bool awaits_post, bool sole) noexcept {
  access_progress& progress = op.progress;
  progress.whole = &op;
  progress.way = this;
  progress.epoch = awaits_post ? accesses_ : 0;
  progress.position = requests_done_ + requests_.size();
  progress.issued = progress.transfers = 0;
  progress.holds = 1;
  progress.lent_buffer = progress.frames_only = false;
  op.state = message_op::phase::queued;
  push({sole ? request::sole_access : request::access, progress.epoch, &op});
}

void route::cancel(access_op& op) noexcept {
  requests_[op.progress.position - requests_done_] = {request::nothing, 0};
  fail(op, {errc::cancelled, rank_, nullptr});
  work();
}

bool route::perform_access(const request& next) noexcept {
  access_op& op = *next.op;
  if (op.state == message_op::phase::queued) {
    const verdict post = permission(next.number);
    if (post == verdict::refused) {
      fail(op, exposure_aborted());
      return true;
    }
    if (!mapped() && (peer_.out.link() == nullptr || !begin_epoch(next.number))) {
      return false;
    }
    if (post == verdict::pending && !fits_early_budget(op)) {
      return false;
    }
  }
  if (mapped()) {
    access_directly(op, next.what == request::sole_access);
  } else if (!issue(op)) {
    return false;
  }
  let_go(op);
  return true;
}

void route::access_directly(access_op& op, bool sole) noexcept {
  op.state = message_op::phase::committed;
  worker& here = window_.service().here();
  const bool copies = op.action == verb::put || op.action == verb::get;
  if (!here.threaded() || !copies || op.progress.total <= largest_copy_inside ||
      memory_->attached()) {
    const bool claims = sole && memory_->shared() && op.action == verb::accumulate &&
                        op.progress.total >= shortest_plain_accumulate;
    const control_block control = memory_->control();
    if (claims) {
      control.sole_user().store(window_.rank() + 1);
    }
    move_data(op, memory_->shared() && (!claims || control.exposed().load()));
    if (claims) {
      control.sole_user().store(0, std::memory_order_release);
    }
    return;
  }
  begin_transfer(op);
  op.progress.run = [](job& item, worker& later) noexcept {
    access_op& copied = *static_cast<access_progress&>(item).whole;
    route& way = *copied.progress.way;
    way.move_data(copied, true);
    window_service::inside(later, [&](window_service&) { way.on_transferred(copied); });
  };
  here.schedule(op.progress);
}

void route::move_data(access_op& op, bool contended) const noexcept {
  if (op.progress.total == 0) {
    return;
  }
  const window_element element = window_.element();
  for (pieces next(op, element.size, 0); !next.done();) {
    std::byte* const there = memory_->elements().data() + next.remote_offset();
    const std::span<std::byte> local = next.local();
    if (op.action == verb::put) {
      access_op::copy<std::uint64_t>(there, local.data(), local.size());
    } else if (op.action == verb::get) {
      access_op::copy<std::uint64_t>(local.data(), there, local.size());
    } else if (op.action == verb::accumulate) {
      accumulate_into(element, op.code, there, local, contended);
    } else {
      fetch_from(element, op.code, there, op.value);
    }
    next.skip(local.size());
  }
}

/// Whether the member would keep `op` for us until it posts.
bool route::fits_early_budget(const access_op& op) const noexcept {
  if (mapped() || !writes_only(op) || op.needs_post || op.progress.total > early_budget) {
    return false;
  }
  std::size_t records = 1 + op.progress.total / least_frame;
  for (const layout* side : {op.remote_layout(), op.local_layout()}) {
    records += side != nullptr && op.progress.total != 0 ? side->blocks() : 0;
  }
  return op.progress.total + records * sizeof(record_header) + sent_in_epoch_ <= early_budget;
}

bool route::begin_epoch(std::uint64_t epoch) noexcept {
  if (epoch == 0 || epoch == last_begun_) {
    return true;
  }
  if (!emit(window_record::begin, epoch)) {
    return false;
  }
  last_begun_ = epoch;
  sent_in_epoch_ = 0;
  return true;
}

/// Returns true once all of `op` is on its way.
bool route::issue(access_op& op) noexcept {
  access_progress& progress = op.progress;
  if (progress.total == 0) {
    op.state = message_op::phase::committed;
    return true;
  }
  const std::size_t pause_at = progress.issued + bytes_per_call;
  for (pieces next(op, window_.element().size, progress.issued); !next.done();) {
    const std::size_t size = progress.issued < pause_at ? issue_piece(op, next) : 0;
    if (size == 0) {
      return false;
    }
    op.state = message_op::phase::committed;
    progress.issued += size;
    next.skip(size);
  }
  return true;
}

/// Returns how many bytes of the piece it has dealt with.
std::size_t route::issue_piece(access_op& op, const pieces& next) noexcept {
  fabric::link& link = *peer_.out.link();
  std::span<std::byte> local = next.local();
  const window_card& card = window_.card_at(rank_);
  if (local.size() > std::max(link.limits.eager, early_budget) && card.exposed != 0 &&
      op.action != verb::accumulate && !op.progress.frames_only) {
    // The provider would not wait for records that the member has yet to apply.
    if (writes_ != writes_confirmed_) {
      if (questions_.empty()) {
        ask_for_confirmation(0);
      }
      return 0;
    }
    if (transfers_ >= most_transfers) {
      return 0;
    }
    if (link.access(op.action == verb::put ? fabric::direction::write : fabric::direction::read,
                    local, {card.region.address + next.remote_offset(), card.region.key}, &op)) {
      begin_transfer(op);
      ++records_sent_;
      return local.size();
    }
    op.progress.frames_only = true;
  }

  const std::uint64_t tag = next.remote_offset() | std::uint64_t{op.code} << code_shift;
  if (!writes_only(op)) {
    const std::uint64_t length = local.size();
    const bool asked =
        op.action == verb::get
            ? ask(window_record::get, tag, fabric::bytes_of(length), {local, &op, 0, writes_})
            : ask(window_record::fetch, tag, fabric::bytes_of(op.value), {local, &op, 0, writes_});
    op.progress.holds += asked;
    return asked ? length : 0;
  }
  local = local.first(std::min(local.size(), (link.limits.frame - sizeof(record_header)) / 8 * 8));
  if (!emit(op.action == verb::put ? window_record::put : window_record::accumulate, tag, local)) {
    return 0;
  }
  ++writes_;
  sent_in_epoch_ += sizeof(record_header) + local.size();
  op.progress.lent_buffer |= local.size() >= link.limits.borrowed && !peer_.out.gathering();
  return local.size();
}

bool route::ask(window_record what, std::uint64_t tag, bytes payload,
                const question& asked) noexcept {
  if (questions_.size() >= most_unanswered || !emit(what, tag, payload)) {
    return false;
  }
  questions_.push_back(asked);
  return true;
}

bool route::ask_for_confirmation(std::uint64_t ticket) noexcept {
  constexpr std::uint64_t no_bytes = 0;
  return ask(window_record::get, 0, fabric::bytes_of(no_bytes), {{}, nullptr, ticket, writes_});
}

bool route::on_reply(bytes payload, bool refused) noexcept {
  if (questions_.empty() || payload.size() > questions_.front().missing.size()) {
    return false;
  }
  std::span<std::byte>& missing = questions_.front().missing;
  fabric::copy_bytes(missing.data(), payload);
  missing = missing.subspan(payload.size());
  if (!missing.empty() && !refused) {
    return true;
  }
  const question answered = questions_.front();
  questions_.pop_front();
  writes_confirmed_ = std::max(writes_confirmed_, answered.writes_before);
  flush_done_ = std::max(flush_done_, answered.ticket);
  if (answered.op != nullptr) {
    refused ? fail(*answered.op, exposure_aborted()) : let_go(*answered.op);
  }
  return true;
}

void route::begin_transfer(access_op& op) noexcept {
  if (op.progress.transfers++ == 0) {
    transferring_.push_back(op);
  }
  ++op.progress.holds;
  ++transfers_;
}

void route::on_transferred(access_op& op) noexcept {
  if (--op.progress.transfers == 0) {
    unlink(op);
  }
  --transfers_;
  lost_ ? fail(op, *lost_) : let_go(op);
  if (owes_quiet_) {
    fall_quiet();
  }
  window_.attend();
}

void route::fail(access_op& op, const mishap& why) noexcept {
  if (op.error == errc{}) {
    window_service::blame(op, why);
  }
  op.state = message_op::phase::committed;
  let_go(op);
}

void route::let_go(access_op& op) noexcept {
  if (--op.progress.holds != 0) {
    return;
  }
  if (op.progress.lent_buffer && !is_down()) {
    window_.service().complete_on_departure(peer_, op);
  } else {
    window_.service().finish(op);
  }
}

}  // namespace cofab::detail
