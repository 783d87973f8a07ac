#include <cofab/detail/join.hpp>
#include <cofab/error.hpp>

namespace cofab::detail {

bool join::start(waiter& parent, worker& here) noexcept {
  if (parent_ != nullptr) [[unlikely]] {
    return true;
  }
  parent_ = &parent;
  if (!here.too_deep()) [[likely]] {
    return launch(here);
  }
  run = [](job& base, worker& later) noexcept {
    auto& self = static_cast<join&>(base);
    if (self.launch(later)) {
      self.parent_->notify(later, self.failed() ? &self : nullptr);
    }
  };
  here.schedule(*this);
  return false;
}

bool join::launch(worker& here) noexcept {
  const worker::descent descent(here);
  const std::size_t running = start_children(here);
  if (running == 0) {
    return true;
  }
  state_ &= ~starting_bit;
  if ((state_ & stop_bit) != 0) {
    cancel_children(here);
  }
  running_ -= unknown_count - running - 1;
  release(here);
  return false;
}

void join::cancel(worker& here) noexcept {
  const unsigned before = state_;
  state_ |= stop_bit;
  if (before == 0) {
    cancel_children(here);
  }
}

bool join::note_failure(const operation_base& child) noexcept {
  if (first_failure_ != nullptr) {
    return false;
  }
  first_failure_ = &child;
  if ((state_ & starting_bit) != 0) {
    state_ |= stop_bit;
    return false;
  }
  return true;
}

void join::release(worker& here) noexcept {
  if (--running_ == 0) {
    parent_->notify(here, failed() ? this : nullptr);
  }
}

void join::on_child_finished(waiter& base, worker& here, const operation_base* failed) noexcept {
  auto& self = static_cast<join&>(base);
  if (failed == nullptr || !self.note_failure(*failed)) [[likely]] {
    self.release(here);
    return;
  }
  self.run = [](job& item, worker& later) noexcept {
    static_cast<join&>(item).cancel(later);
    static_cast<join&>(item).release(later);
  };
  here.schedule(self);
}

void join::mark_taken() {
  if (std::exchange(taken_, true)) {
    throw_error(errc::invalid_argument, "this combinator has been awaited before");
  }
}

}  // namespace cofab::detail
