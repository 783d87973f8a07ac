// A message that waits for its receive: envelope, clear-to-send, data, finish. The sender commits
// when it acts on the clear-to-send, or on one host, the receiver when it claims the message.

#include "core/engine/engine.hpp"

#include <algorithm>

namespace cofab::detail {
namespace {

using outgoing_step = outgoing_transfer::step;
using incoming_step = incoming_transfer::step;

/// Null if the transfer has ended, as it may have while the peer's record was on its way.
template <class Transfer>
Transfer* find(std::vector<Transfer>& transfers, transfer_id id) noexcept {
  const bool current = id.index < transfers.size() &&
                       transfers[id.index].generation == id.generation &&
                       transfers[id.index].now != Transfer::step::unused;
  return current ? &transfers[id.index] : nullptr;
}

std::uint64_t address_of(const std::byte* data) noexcept {
  return reinterpret_cast<std::uintptr_t>(data);
}

}  // namespace

bool engine::announce(peer& to, send_state& op) noexcept {
  if (to.unused_outgoing.empty()) {
    to.unused_outgoing.push(static_cast<std::uint32_t>(to.outgoing.size()));
    to.outgoing.emplace_back();
  }
  const std::uint32_t index = to.unused_outgoing.top();
  const transfer_id id{index, to.outgoing[index].generation + 1};
  fabric::link& link = *to.out.link();
  // A copy may yet take the place of a bsend, so the peer must not know its address.
  const bool claimable = op.what != message_op::kind::bsend && op.size > link.limits.eager &&
                         link.copier() != nullptr && link.copier()->offer(id, op.size);
  const control envelope{id, op.size, {claimable ? address_of(op.data) : 0, 0}};
  const duration began = tracer_ != nullptr ? now() : duration();
  if (!to.out.add(control_record(record_kind::envelope, envelope, op.key.context, op.key.tag))) {
    return false;
  }
  to.unused_outgoing.pop();
  to.outgoing[index] = {&op, id.generation, outgoing_step::announced, claimable};
  unlink(op);
  op.state = phase::announced;
  op.transfer = index;
  if (tracer_ != nullptr) [[unlikely]] {
    trace_departure(op, to, arrow_of(id), began);
  }
  return true;
}

bool engine::withdraw(peer& to, send_state& op) noexcept {
  if (!revoke(to, op)) {
    return false;
  }
  const transfer_id id{op.transfer, to.outgoing[op.transfer].generation};
  release_outgoing(to, id.index);
  queue_control(to, {record_kind::withdraw, {id}});
  return true;
}

/// Returns false if the receiver has claimed the message. Otherwise it never can.
bool engine::revoke(peer& to, const send_state& op) noexcept {
  const outgoing_transfer& transfer = to.outgoing[op.transfer];
  return !transfer.claimable ||
         to.out.link()->copier()->withdraw({op.transfer, transfer.generation});
}

send_state& engine::release_outgoing(peer& to, std::uint32_t index) {
  to.outgoing[index].now = outgoing_step::unused;
  to.unused_outgoing.push(index);
  return *to.outgoing[index].op;
}

recv_state* engine::release_incoming(peer& from, std::uint32_t index) noexcept {
  incoming_transfer& transfer = from.incoming[index];
  transfer.now = incoming_step::unused;
  transfer.exposed.reset();
  return transfer.op;
}

/// Gives `op` the status of the message that is now in its buffer.
void engine::conclude(recv_state& op, const peer& from, std::uint32_t index) noexcept {
  const incoming_transfer& transfer = from.incoming[index];
  describe_message(op, transfer.key, transfer.size);
  ++totals_.messages_received;
  totals_.bytes_received += transfer.size;
  note_arrival(op, from.id, arrow_of(transfer_id{index, transfer.generation}));
}

void engine::finish_incoming(peer& from, std::uint32_t index) noexcept {
  if (recv_state* const op = release_incoming(from, index)) {
    conclude(*op, from, index);
    complete(*op);
  }
}

bool engine::on_rendezvous(peer& from, record_kind kind, const match_key& key,
                           const control& content) {
  switch (kind) {
    case record_kind::envelope:
      return on_envelope(from, key, content);
    case record_kind::withdraw:
      return on_withdraw(from, content.id);
    case record_kind::clear_to_stream:
    case record_kind::clear_to_write:
    case record_kind::clear_to_copy:
      return on_clear(from, kind, content);
    case record_kind::sent: {
      const incoming_transfer* transfer = find(from.incoming, content.id);
      if (transfer == nullptr || transfer->now == incoming_step::unmatched) {
        return false;
      }
      finish_incoming(from, content.id.index);
      return true;
    }
    case record_kind::taken: {
      const outgoing_transfer* transfer = find(from.outgoing, content.id);
      if (transfer == nullptr || transfer->now != outgoing_step::copying) {
        return false;
      }
      complete(release_outgoing(from, content.id.index));
      return true;
    }
    default:
      return false;
  }
}

bool engine::on_envelope(peer& from, const match_key& key, const control& content) {
  const std::uint32_t index = content.id.index;
  if (index == from.incoming.size()) {
    from.incoming.emplace_back();
  }
  if (index >= from.incoming.size() || from.incoming[index].now != incoming_step::unused) {
    return false;
  }
  incoming_transfer& transfer = from.incoming[index];
  transfer = {};
  transfer.now = incoming_step::unmatched;
  transfer.generation = content.id.generation;
  transfer.key = key;
  transfer.size = content.length;
  transfer.remote_address = content.region.address;

  if (recv_state* const op = posted_.take(key)) {
    if (!accept(from, index, op)) {
      posted_.restore(*op);
    }
    return true;
  }
  stored_message_ptr envelope = stored_message::make(key, 0);
  envelope->transfer = index;
  transfer.envelope = envelope.get();
  store(std::move(envelope));
  return true;
}

/// Returns false if the message turns out to be withdrawn.
bool engine::accept(peer& from, std::uint32_t index, recv_state* op) {
  incoming_transfer& transfer = from.incoming[index];
  const transfer_id id{index, transfer.generation};
  fabric::link& link = *from.out.link();
  transfer.target =
      op != nullptr ? target_for(*op, transfer.key, transfer.size) : std::span<std::byte>();
  control content{id, transfer.target.size()};
  record_kind how = record_kind::clear_to_stream;

  if (transfer.target.size() > link.limits.eager) {
    if (transfer.remote_address != 0 && link.copier() != nullptr && link.copier()->permitted()) {
      if (!link.copier()->claim(id)) {
        release_incoming(from, index);
        return false;
      }
      how = record_kind::clear_to_copy;
      content.region.address = address_of(transfer.target.data());
      queue_copy({&from, id, copy_role::receiver});
    } else if (link.writer() != nullptr) {
      transfer.exposed = link.writer()->expose(transfer.target);
      if (transfer.exposed) {
        how = record_kind::clear_to_write;
        content.region = transfer.exposed->region;
      }
    }
  }
  transfer.now =
      how == record_kind::clear_to_copy ? incoming_step::copying : incoming_step::cleared;
  transfer.op = op;
  if (op != nullptr) {
    op->state = phase::announced;
    op->sender = from.id;
    op->transfer = index;
  }
  queue_control(from, {how, content});
  return true;
}

bool engine::on_withdraw(peer& from, transfer_id id) {
  incoming_transfer* const transfer = find(from.incoming, id);
  if (transfer == nullptr) {
    return true;  // A claim has failed on it already.
  }
  if (transfer->now == incoming_step::copying || transfer->streamed != 0) {
    return false;
  }
  if (transfer->now == incoming_step::unmatched) {
    unexpected_.remove(*transfer->envelope);
  }
  const bool cancel_wanted = transfer->cancel_wanted;
  recv_state* const op = release_incoming(from, id.index);
  if (op != nullptr) {
    match_again(*op, cancel_wanted);
  }
  return true;
}

/// For a receive whose message will not come after all, and whose buffer is untouched.
void engine::match_again(recv_state& op, bool cancel_wanted) {
  if (cancel_wanted) {
    op.set_error(errc::cancelled);
    complete(op);
  } else if (take_unexpected(op)) {
    if (op.finished()) {
      complete(op);
    }
  } else if (op.lookup == message_op::manner::trying) {
    give_up(op);
  } else if (can_be_matched(op)) {
    posted_.restore(op);
  } else {
    complete(op);
  }
}

bool engine::on_clear(peer& from, record_kind how, const control& content) {
  outgoing_transfer* const transfer = find(from.outgoing, content.id);
  if (transfer == nullptr) {
    return true;  // Withdrawn.
  }
  // A receiver that could not copy asks again, for a stream.
  const bool expected =
      transfer->now == outgoing_step::announced ||
      (transfer->now == outgoing_step::copying && how == record_kind::clear_to_stream);
  if (!expected || content.length > transfer->op->size) {
    return false;
  }
  if (transfer->now == outgoing_step::announced) {
    from.out.count_others(messages_in(*transfer->op), transfer->op->size);
  }
  transfer->op->state = phase::committed;
  transfer->length = content.length;
  transfer->target = content.region;

  if (how == record_kind::clear_to_copy) {
    if (!transfer->claimable || content.length == 0) {
      return false;
    }
    transfer->now = outgoing_step::copying;
    queue_copy({&from, content.id, copy_role::sender});
  } else if (how == record_kind::clear_to_write && from.out.link()->writer() != nullptr) {
    transfer->now = outgoing_step::writing;
    from.writes.push_back(content.id.index);
    serve_soon(from);
  } else {
    begin_stream(from, content.id.index);
  }
  return true;
}

/// It follows our answers to the peer, which would otherwise wait behind all this data.
void engine::start_writes(peer& to) noexcept {
  for (; !to.writes.empty(); to.writes.pop_front()) {
    const std::uint32_t index = to.writes.front();
    const outgoing_transfer& transfer = to.outgoing[index];
    if (!to.out.link()->writer()->write({index, transfer.generation},
                                        {transfer.op->data, transfer.length}, transfer.target)) {
      begin_stream(to, index);
    }
  }
}

void engine::on_written(peer_id id, transfer_id transfer) noexcept {
  peer& to = *peers_[id];
  queue_control(to, {record_kind::sent, {transfer}}, &release_outgoing(to, transfer.index));
}

void engine::begin_stream(peer& to, std::uint32_t index) {
  to.outgoing[index].now = outgoing_step::streaming;
  to.streams.push_back(index);
  serve_soon(to);
}

/// Returns true once all the data is in the outbox.
bool engine::stream(peer& to, std::uint32_t index) noexcept {
  // A receiver that keeps up must not hold us here for the whole of a huge message.
  constexpr int parts_per_call = 64;
  outgoing_transfer& transfer = to.outgoing[index];
  const std::size_t part = to.out.link()->limits.frame - sizeof(record_header);
  for (int parts = 0; parts < parts_per_call; ++parts) {
    const bytes next(transfer.op->data + transfer.streamed,
                     std::min(part, transfer.length - transfer.streamed));
    if (!to.out.add(record_header::make(record_kind::data, next.size(), index), next)) {
      break;
    }
    transfer.streamed += next.size();
    if (transfer.streamed == transfer.length) {
      await_departure(to, release_outgoing(to, index));
      return true;
    }
  }
  return false;
}

bool engine::on_data(peer& from, std::uint32_t index, bytes payload) {
  if (index >= from.incoming.size()) {
    return false;
  }
  incoming_transfer& transfer = from.incoming[index];
  if (transfer.now < incoming_step::cleared ||
      payload.size() > transfer.target.size() - transfer.streamed) {
    return false;
  }
  fabric::copy_bytes(transfer.target.data() + transfer.streamed, payload);
  transfer.streamed += payload.size();
  if (transfer.streamed == transfer.target.size()) {
    finish_incoming(from, index);
  }
  return true;
}

void engine::queue_copy(const copy_job& job) {
  copies_.push_back(job);
  has_follow_up_ = true;
}

void engine::copy_next_piece() noexcept {
  using progress = fabric::shared_copier::progress;
  const auto [other, id, side] = copies_.front();
  incoming_transfer* const in = side == copy_role::receiver ? find(other->incoming, id) : nullptr;
  outgoing_transfer* const out = side == copy_role::sender ? find(other->outgoing, id) : nullptr;
  progress outcome = progress::peer_last;
  if (in != nullptr && in->now == incoming_step::copying) {
    outcome = other->out.link()->copier()->copy_piece(side, id, in->target, in->remote_address);
  } else if (out != nullptr && out->now == outgoing_step::copying) {
    outcome = other->out.link()->copier()->copy_piece(side, id, {out->op->data, out->length},
                                                      out->target.address);
  }
  copies_.pop_front();
  if (outcome == progress::more) {
    // To the back, so that we do our own share of other messages before the peer's share of this.
    copies_.push_back({other, id, side});
    return;
  }

  if (outcome == progress::finished && in != nullptr) {
    recv_state& op = *release_incoming(*other, id.index);
    conclude(op, *other, id.index);
    op.state = phase::committed;
    queue_control(*other, {record_kind::taken, {id}}, &op);
  } else if (outcome == progress::finished) {
    on_written(other->id, id);
  } else if (outcome == progress::failed && in != nullptr) {
    queue_control(*other, {record_kind::clear_to_stream, {id, in->target.size()}});
  } else if (outcome == progress::failed) {
    begin_stream(*other, id.index);
  }
}

}  // namespace cofab::detail
