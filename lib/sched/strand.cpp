#include "sched/tracer.hpp"

#include <cofab/detail/strand.hpp>

// Three parties race to a waiting strand: its own worker as it parks, the operation as it finishes,
// and a canceller. Whichever is the last to let go schedules it.

namespace cofab::detail {

void strand::resume_in_trace(worker& here) noexcept {
  tracer& timeline = *here.tracing();
  timeline.record(
      here, {trace_event::shape::enter, "task", origin.function_name(), trace_id(this), origin});
  resume_coroutines();
  timeline.record(here, {trace_event::shape::leave});
}

/// Returns false if the operation has finished already.
bool strand::park(worker& here) noexcept {
  const auto park_unless = [&](unsigned obstacles) {
    return state_.update(here.threaded(), [obstacles](unsigned state) {
      return (state & obstacles) == 0 ? state | parked_bit : state;
    });
  };
  unsigned before = park_unless(cancelled_bit | notified_bit);
  if (before == cancelled_bit) [[unlikely]] {
    cancel_operation_(operation_, here);
    before = park_unless(notified_bit);
  }
  return (before & notified_bit) == 0;
}

void strand::resume(job& base, worker& here) noexcept {
  auto& self = static_cast<strand&>(base);
  if (self.next_ == step::park) {
    self.state_.clear_bits(here.threaded(), ~cancelled_bit);
  }
  if (self.advance(here)) {
    self.parent_->notify(here, self.next_ == step::fail ? self.identity_ : nullptr);
  }
}

void strand::on_operation_finished(waiter& base, worker& here, const operation_base*) noexcept {
  auto& self = static_cast<strand&>(base);
  const unsigned before = self.state_.set_bits(here.threaded(), notified_bit);
  if ((before & (parked_bit | cancelling_bit)) == parked_bit) {
    here.schedule(self);
  }
}

void strand::cancel(worker& here) noexcept {
  // `cancelling_bit` keeps the strand from resuming, and so keeps its operation alive.
  const unsigned before = state_.update(here.threaded(), [](unsigned state) {
    return state | cancelled_bit | (state == parked_bit ? cancelling_bit : 0);
  });
  if (before != parked_bit) {
    return;
  }
  if (here.too_deep()) {
    run = &pass_cancellation_on;
    here.schedule(*this);
  } else {
    pass_cancellation_on(*this, here);
  }
}

void strand::pass_cancellation_on(job& base, worker& here) noexcept {
  auto& self = static_cast<strand&>(base);
  const worker::descent descent(here);
  self.run = &resume;
  self.cancel_operation_(self.operation_, here);
  if ((self.state_.clear_bits(here.threaded(), cancelling_bit) & notified_bit) != 0) {
    here.schedule(self);
  }
}

}  // namespace cofab::detail
