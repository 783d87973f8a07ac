#include "core/engine/extension.hpp"

#include <algorithm>

namespace cofab::detail {
namespace {

constexpr std::size_t receives_in_cache = 1024;

match_key key_of(const peer& from, record_header header) noexcept {
  return {header.tag, header.context() & ~match_key::any_tag_bit, from.id};
}

[[gnu::noinline]] std::span<std::byte> allocate_target(recv_state& op, const match_key& key,
                                                       std::size_t size) noexcept {
  stored_message_ptr& storage = static_cast<recv_message_state&>(op).storage;
  try {
    storage = stored_message::make(key, size);
    return storage->payload();
  } catch (const std::bad_alloc&) {
    storage.reset();
    return {};
  }
}

}  // namespace

[[gnu::always_inline]] inline bool engine::begin_in_batch(recv_state& op, worker& here,
                                                          std::uint32_t since) noexcept {
  here_ = &here;
  op.since = since;
  if (op.lookup != message_op::manner::receiving) [[unlikely]] {
    return begin_looking(op);
  }
  if (!unexpected_.empty() && take_unexpected(op)) {
    return op.finished();
  }
  const peer* const from = op.mode == addressing::rank ? peers_[op.key.peer].get() : nullptr;
  const bool may_be_abandoned = (op.key.context & (internal_context | extension_context)) != 0;
  if ((from == nullptr || from->gone || may_be_abandoned) && !can_be_matched(op)) {
    op.finish();
    return true;
  }
  posted_.add(op);
  return false;
}

[[gnu::always_inline]] inline bool engine::begin(recv_state& op, worker& here) noexcept {
  return begin_in_batch(op, here, here.owner().clock().stamp());
}

bool engine::begin_receive(recv_state& op) noexcept { return begin(op, *here_); }

bool recv_state::start(waiter& notified, worker& here) noexcept {
  if (!ready_to_start(notified, here)) [[unlikely]] {
    return true;
  }
  return engine::of(here).start(*this, here);
}

void recv_state::cancel(worker& here) noexcept { engine::of(here).cancel(*this, here); }

void engine::cancel(recv_state& op, worker& here) noexcept {
  const visit inside(*this, here);
  if (op.state == phase::posted || op.state == phase::indexed) {
    line_of(op).remove(op);
    op.set_error(errc::cancelled);
    complete(op);
  } else if (op.state == phase::announced) {
    peers_[op.sender]->incoming[op.transfer].cancel_wanted = true;
  }
}

/// Returns whether `op` found its message. It is then either done or in a rendezvous.
bool engine::take_unexpected(recv_state& op) {
  while (stored_message* const found = unexpected_.find(op.key)) {
    if (found->unit != 0) {
      receive_from_run(op, *found);
      return true;
    }
    stored_message_ptr message = unexpected_.remove(*found);
    if (message->transfer == stored_message::has_payload) {
      receive_stored(op, std::move(message));
      return true;
    }
    if (op.state == phase::fresh) {
      posted_.number(op);
    }
    if (accept(*peers_[message->key.peer], message->transfer, &op)) {
      return true;
    }
  }
  return false;
}

stored_message_ptr engine::unstore(stored_message& message) noexcept {
  if (&message == current_run_) {
    current_run_ = nullptr;
    quick_.receiving = {};
  }
  return unexpected_.remove(message);
}

[[gnu::always_inline]] inline void engine::deliver(recv_state& op, const match_key& key,
                                                   bytes payload) noexcept {
  const std::span<std::byte> target = target_for(op, key, payload.size());
  fabric::copy_bytes(target.data(), payload.first(target.size()));
  describe_message(op, key, payload.size());
}

/// Returns how many bytes of `rest` it took.
[[gnu::always_inline]] inline std::size_t engine::deliver_from_run(recv_state& op,
                                                                   const match_key& key, bytes rest,
                                                                   std::size_t unit) noexcept {
  std::size_t count = 1;
  if (op.what == message_op::kind::recv_many && op.size >= unit) {
    count = static_cast<recv_many_op&>(op).count = std::min(op.size, rest.size()) / unit;
  }
  deliver(op, key, rest.first(count * unit));
  return count * unit;
}

void engine::update_current_run() noexcept {
  if (current_run_ != nullptr) {
    current_run_->taken =
        static_cast<std::uint32_t>(quick_.receiving.next - current_run_->payload().data());
  }
}

/// Leaves the rest of the run where receives like `op` find it on the fast path.
void engine::receive_from_run(recv_state& op, stored_message& run) {
  update_current_run();
  const bytes rest = run.payload().subspan(run.taken);
  const match_key pattern = op.key;
  const std::size_t taken = deliver_from_run(op, run.key, rest, run.unit);
  if (run.taken == 0) {
    note_arrival(op, run.key.peer, arrow_of(run.serial));
  }
  op.finish();
  if (rest.size() == taken) {
    const stored_message_ptr spent = unstore(run);
    free_credit(*peers_[spent->key.peer], spent->size);
  } else {
    current_run_ = &run;
    quick_.receiving = {
        pattern, &rest[taken], rest.last(run.unit).data(), {op.rank, tag{run.key.tag}, run.unit}};
  }
}

void engine::receive_stored(recv_state& op, stored_message_ptr message) {
  const match_key key = message->key;
  const bytes payload = message->payload();
  const std::uint64_t arrow = arrow_of(message->serial);
  if (op.what == message_op::kind::recv_message) {
    static_cast<recv_message_state&>(op).storage = std::move(message);
  } else {
    fabric::copy_bytes(op.data, payload.first(std::min(op.size, payload.size())));
  }
  describe_message(op, key, payload.size());
  note_arrival(op, key.peer, arrow);
  op.finish();
  free_credit(*peers_[key.peer], payload.size());
}

std::span<std::byte> engine::target_for(recv_state& op, const match_key& key,
                                        std::size_t size) noexcept {
  if (op.what == message_op::kind::recv_message) [[unlikely]] {
    return allocate_target(op, key, size);
  }
  return {op.data, std::min(op.size, size)};
}

void engine::describe_message(recv_state& op, const match_key& key, std::size_t size) noexcept {
  if (op.mode == addressing::any_source) {
    op.rank = op.senders->rank_of(key.peer);
  }
  op.key.tag = key.tag;
  if (size <= op.size) [[likely]] {
    op.size = size;
    return;
  }
  op.key.context = key.context;
  if (op.what != message_op::kind::recv_message) {
    op.set_error(errc::truncated);
    op.capacity = op.size;
  } else if (!static_cast<recv_message_state&>(op).storage) {
    op.set_error(errc::limit_exceeded);
  }
  op.size = size;
}

inline bool engine::charge(peer& from, std::size_t size) noexcept {
  from.credit_spent += credit_cost(size);
  // Its credit, its buffer budget, and the message, run and notifications that may overshoot that.
  return from.credit_spent <= 3 * from.window;
}

void engine::free_credit(peer& from, std::size_t size) { free_amount(from, credit_cost(size)); }

inline void engine::free_amount(peer& from, std::size_t amount) {
  from.credit_freed += amount;
  if (from.credit_freed >= from.window / 4) [[unlikely]] {
    from.credit_spent -= from.credit_freed;
    from.bytes_received += from.credit_freed;
    queue_control(from, {record_kind::credit, {.length = std::exchange(from.credit_freed, 0)}});
  }
}

void engine::store(stored_message_ptr message) {
  if (abandoned(message->key) != nullptr) {
    discard(std::move(message));
    return;
  }
  if (!probes_.empty()) [[unlikely]] {
    answer_probes(*message);
  }
  totals_.unexpected_messages += message->count();
  quick_.absent = fast_path::no_pattern;
  unexpected_.add(std::move(message));
}

/// A message that finds its receive adds its cost to `passed`, which the caller settles.
template <bool Traced>
[[gnu::always_inline]] inline bool engine::on_eager(peer& from, const match_key& key, bytes payload,
                                                    std::uint64_t uncounted, std::size_t& passed) {
  if (recv_state* const op = posted_.take(key)) [[likely]] {
    deliver(*op, key, payload);
    Traced ? complete_delivery(*op, from) : report_completion(*op);
    passed += credit_cost(payload.size());
    return true;
  }
  if (!charge(from, payload.size())) [[unlikely]] {
    return false;
  }
  stored_message_ptr message = stored_message::make(key, payload.size());
  // It may have come before the trace began.
  message->serial = static_cast<std::uint32_t>(from.records_received + uncounted);
  fabric::copy_bytes(message->payload().data(), payload);
  store(std::move(message));
  return true;
}

bool engine::on_run(peer& from, const match_key& key, std::uint32_t unit, bytes payload) {
  if (payload.size() % unit != 0 || !charge(from, payload.size())) {
    return false;
  }
  ++from.records_received;
  totals_.messages_received += std::max<std::size_t>(payload.size() / unit, 1) - 1;
  for (std::size_t taken = 0; taken != payload.size();) {
    recv_state* const op = posted_.take(key);
    if (op == nullptr) {
      stored_message_ptr run = stored_message::make(key, payload.size());
      fabric::copy_bytes(run->payload().data() + taken, payload.subspan(taken));
      run->serial = static_cast<std::uint32_t>(from.records_received);
      run->unit = static_cast<std::uint16_t>(unit);
      run->taken = static_cast<std::uint32_t>(taken);
      store(std::move(run));
      return true;
    }
    const bool first = taken == 0;
    taken += deliver_from_run(*op, key, payload.subspan(taken), unit);
    first ? complete_delivery(*op, from) : complete(*op);
  }
  free_credit(from, payload.size());
  return true;
}

bool engine::on_eager_begin(peer& from, const match_key& key, bytes payload) {
  if (from.partial || payload.size() < sizeof(std::uint64_t)) {
    return false;
  }
  const auto size = read_from<std::uint64_t>(payload);
  if (size > from.window || !charge(from, size)) {
    return false;
  }
  ++from.records_received;
  assembly& parts = from.partial.emplace(assembly{key, size, size, posted_.take(key), nullptr, {}});
  if (parts.op != nullptr) {
    parts.op->state = phase::committed;
    parts.target = target_for(*parts.op, key, size);
  } else {
    parts.stored = stored_message::make(key, size);
    parts.stored->serial = static_cast<std::uint32_t>(from.records_received);
    parts.target = parts.stored->payload();
  }
  return on_eager_more(from, payload.subspan(sizeof size));
}

bool engine::on_eager_more(peer& from, bytes payload) {
  if (!from.partial || payload.size() > from.partial->missing) {
    return false;
  }
  assembly& parts = *from.partial;
  const std::size_t fitting = std::min(payload.size(), parts.target.size());
  fabric::copy_bytes(parts.target.data(), payload.first(fitting));
  parts.target = parts.target.subspan(fitting);
  parts.missing -= payload.size();
  if (parts.missing != 0) {
    return true;
  }
  if (parts.op != nullptr) {
    describe_message(*parts.op, parts.key, parts.size);
    complete_delivery(*parts.op, from);
    free_credit(from, parts.size);
  } else if (recv_state* const latecomer = posted_.take(parts.key)) {
    receive_stored(*latecomer, std::move(parts.stored));
    complete(*latecomer);
  } else {
    store(std::move(parts.stored));
  }
  from.partial.reset();
  return true;
}

bool engine::on_control(peer& from, record_kind kind, const match_key& key,
                        const control& content) {
  switch (kind) {
    case record_kind::credit:
      if (content.length > from.window - static_cast<std::size_t>(from.out.credit)) {
        return false;
      }
      from.reserve_used = 0;
      from.out.add_credit(content.length);
      if (from.stalled_since || from.bsends_may_wait) {
        serve_soon(from);
      }
      return true;
    case record_kind::farewell:
      on_farewell(from);
      return true;
    case record_kind::doom:
    case record_kind::abandon: {
      if (content.length == 0 || content.length > static_cast<std::size_t>(errc::exception)) {
        return false;
      }
      const abandonment why{static_cast<errc>(content.length), static_cast<int>(content.id.index)};
      if (kind == record_kind::doom) {
        on_doom(key.context, key.tag, why);
      } else {
        on_abandon(key.context, key.tag, why);
      }
      return true;
    }
    default:
      return on_rendezvous(from, kind, key, content);
  }
}

bool engine::on_record(peer& from, record_header header, bytes payload) {
  switch (header.kind()) {
    case record_kind::eager_begin:
      return on_eager_begin(from, key_of(from, header), payload);
    case record_kind::eager_more:
      return on_eager_more(from, payload);
    case record_kind::data:
      return on_data(from, header.context(), payload);
    default:
      if (header.kind() >= first_run_record) {
        return on_run(from, key_of(from, header), unit_of(header.kind()), payload);
      }
      if (header.kind() >= first_extension_record) {
        return extension_ && extension_->on_record(from, header, payload);
      }
      return payload.size() == sizeof(control) &&
             on_control(from, header.kind(), key_of(from, header), read_from<control>(payload));
  }
}

/// Only a trace needs the number of each record, so otherwise the count is stored once.
template <bool Traced>
inline bool engine::on_records(peer& from, bytes frame) {
  std::uint64_t uncounted = 0;
  std::size_t passed = 0;
  const bool valid = for_each_record(frame, [&](record_header header, bytes payload) {
    if (header.kind() != record_kind::eager) {
      from.records_received += std::exchange(uncounted, 0);
      return on_record(from, header, payload);
    }
    ++(Traced ? from.records_received : uncounted);
    return on_eager<Traced>(from, key_of(from, header), payload, uncounted, passed);
  });
  from.records_received += uncounted;
  from.credit_spent += passed;
  free_amount(from, passed);
  return valid;
}

void engine::on_frame(peer_id id, bytes frame) noexcept {
  peer& from = *peers_[id];
  ++totals_.frames_received;
  if (from.dropped) [[unlikely]] {
    return;
  }
  if (posted_.table().size() > receives_in_cache) [[unlikely]] {
    prefetch_receives(from, frame);
  }
  const bool valid =
      tracer_ == nullptr ? on_records<false>(from, frame) : on_records<true>(from, frame);
  if (!valid) [[unlikely]] {
    drop(from);
  }
}

// With many receives posted, each match misses the cache twice. This overlaps a frame's misses.
void engine::prefetch_receives(const peer& from, bytes frame) const noexcept {
  const match_index& table = posted_.table();
  for_each_record(frame, [&](record_header header, bytes) {
    table.prefetch_bucket(key_of(from, header));
    return true;
  });
  for_each_record(frame, [&](record_header header, bytes) {
    table.prefetch_entry(key_of(from, header));
    return true;
  });
}

}  // namespace cofab::detail

cofab::detail::batch_start cofab::recv_op::start_all(std::span<recv_op> ops,
                                                     detail::waiter& notified,
                                                     detail::worker& here) noexcept {
  return detail::engine::of(here).start_all(ops, notified, here);
}
