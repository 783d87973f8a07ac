// Probes, and receives that do not wait for a message.

#include "core/engine/engine.hpp"

namespace cofab::detail {

bool engine::begin_looking(recv_state& op) noexcept {
  if (op.lookup == message_op::manner::watching) {
    return begin_watching(op);
  }
  if (look_among_stored(op)) {
    return op.finished();
  }
  if (op.lookup == message_op::manner::probing) {
    if (!can_be_matched(op)) {
      op.finish();
      return true;
    }
    probes_.add(op);
    return false;
  }
  quick_.absent = op.key;
  if (quick_.miss(request(op))) {
    op.lookup = message_op::manner::missed;
    op.finish();
    return true;
  }
  catch_up();
  if (look_among_stored(op)) {
    return op.finished();
  }
  // Finishing by notification ends the task's turn, so a loop that retries holds up nobody.
  give_up(op);
  return false;
}

bool engine::look_among_stored(recv_state& op) {
  if (op.what != message_op::kind::probe) {
    return take_unexpected(op);
  }
  const stored_message* const found = unexpected_.find(op.key);
  if (found != nullptr) {
    describe_stored(op, *found);
    op.finish();
  }
  return found != nullptr;
}

void engine::describe_stored(recv_state& probe, const stored_message& message) const noexcept {
  if (message.transfer != stored_message::has_payload) {
    probe.size = peers_[message.key.peer]->incoming[message.transfer].size;
  } else {
    probe.size = message.unit != 0 ? message.unit : message.size;
  }
  describe_message(probe, message.key, probe.size);
}

void engine::answer_probes(const stored_message& message) {
  while (recv_state* const probe = probes_.take(message.key)) {
    describe_stored(*probe, message);
    complete(*probe);
  }
}

/// Completes an attempt that found nothing, with an error if nothing can ever come.
void engine::give_up(recv_state& op) noexcept {
  const peer* const culprit = op.senders ? watch_senders(*op.senders) : &contact(op.key.peer);
  if (culprit != nullptr && culprit->gone) {
    blame(op, *culprit);
  } else {
    op.lookup = message_op::manner::missed;
  }
  complete(op);
}

}  // namespace cofab::detail
