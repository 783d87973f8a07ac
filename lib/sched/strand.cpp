#include <cofab/detail/strand.hpp>

namespace cofab::detail {

void strand::suspend(worker& here) noexcept {
  if (next_ == step::park && (state_ & (cancelled_bit | notified_bit)) == cancelled_bit) {
    cancel_operation_(operation_, here);
  }
  if (next_ == step::yield || (state_ & notified_bit) != 0) {
    here.schedule(*this);
  } else {
    state_ |= parked_bit;
  }
}

void strand::resume(job& base, worker& here) noexcept {
  auto& self = static_cast<strand&>(base);
  self.state_ &= cancelled_bit;
  if (self.advance(here)) {
    self.parent_->notify(here, self.next_ == step::fail ? self.identity_ : nullptr);
  }
}

void strand::on_operation_finished(waiter& base, worker& here, const operation_base*) noexcept {
  auto& self = static_cast<strand&>(base);
  self.state_ |= notified_bit;
  if ((self.state_ & (parked_bit | cancelling_bit)) == parked_bit) {
    here.schedule(self);
  }
}

void strand::cancel(worker& here) noexcept {
  const bool waiting = state_ == parked_bit;
  state_ |= cancelled_bit;
  if (!waiting) {
    return;
  }
  // The bit keeps the strand from resuming, and so keeps its operation alive.
  state_ |= cancelling_bit;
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
  self.state_ &= ~cancelling_bit;
  if ((self.state_ & notified_bit) != 0) {
    here.schedule(self);
  }
}

}  // namespace cofab::detail
