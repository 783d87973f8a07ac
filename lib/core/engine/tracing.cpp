// What the engine adds to a trace.

#include "core/engine/collective_send.hpp"
#include "core/engine/extension.hpp"
#include "core/mix.hpp"

namespace cofab::detail {
namespace {

using shape = trace_event::shape;

/// A collective is shown whole, and a copy is shown as the `bsend` that made it.
bool has_span(const message_op& op) noexcept {
  return op.what == message_op::kind::extended ||
         ((op.key.context & internal_context) == 0 && op.what != message_op::kind::buffered_copy);
}

std::uint64_t arrow_between(peer_id from, peer_id to, std::uint64_t arrow) noexcept {
  return mix(std::uint64_t{from} << 32 | to, arrow);
}

}  // namespace

trace_event engine::event_for(const message_op& op, shape what) const noexcept {
  using kind = message_op::kind;
  trace_event event{what, "operation", {}, trace_id(&op), op.where, op.rank};
  if (op.what == kind::extended) {
    event.name = extension_->name_of(op);
  } else if (const collective_call* const call = collective_of(op)) {
    event.name = call->name;
    event.bytes = op.size;
  } else {
    const bool receives = op.what >= kind::recv;
    const bool notifies = (op.key.context & extension_context) != 0;
    event.name = !notifies ? name_of(op) : receives ? "wait_notify" : "put_notify";
    if (receives || op.what <= kind::buffered_copy) {
      const bool any_tag = (op.key.context & match_key::any_tag_bit) != 0;
      event.tag = any_tag && what != shape::arrival ? std::nullopt : std::optional(op.key.tag);
      event.bytes = op.size;
    }
  }
  return event;
}

bool engine::begin_in_trace(message_op& op) noexcept {
  if (has_span(op)) {
    tracer_->record(*here_, event_for(op, shape::begin));
  }
  // The shortest way of a send leaves no mark, so that it need not ask whether to.
  const bool sends = op.what == message_op::kind::send;
  const bool finished = sends ? begin_in_line(static_cast<send_state&>(op)) : begin_by_kind(op);
  if (finished) {
    trace_end(op);
  }
  return finished;
}

void engine::trace_end(const message_op& op) const noexcept {
  if (has_span(op)) {
    const trace_event whole = event_for(op, shape::end);
    tracer_->record(*here_, {.what = shape::end,
                             .category = whole.category,
                             .name = whole.name,
                             .id = whole.id,
                             .failure = static_cast<unsigned char>(op.error)});
  }
}

void engine::trace_departure(const send_state& op, const peer& to, std::uint64_t arrow,
                             duration time) const noexcept {
  trace_event event = event_for(op, shape::departure);
  event.id = arrow_between(network_.rank(), to.id, arrow);
  event.peer = static_cast<int>(to.id);
  event.time = time;
  tracer_->record(*here_, event);
}

void engine::trace_arrival(const recv_state& op, peer_id from, std::uint64_t arrow) const noexcept {
  trace_event event = event_for(op, shape::arrival);
  event.id = arrow_between(from, network_.rank(), arrow);
  event.peer = static_cast<int>(from);
  tracer_->record(*here_, event);
}

void engine::trace_stall(const peer& to, shape what) const noexcept {
  if (tracer_ != nullptr) {
    tracer_->record(*here_, {what, "stall", "stall", trace_id(&to), {}, static_cast<int>(to.id)});
  }
}

}  // namespace cofab::detail
