#include <cofab/detail/join.hpp>
#include <cofab/error.hpp>

namespace cofab::detail {

void join::launch_later(worker& here) noexcept {
  run = [](job& base, worker& later) noexcept {
    auto& self = static_cast<join&>(base);
    if (self.launch(later)) {
      self.parent_->notify(later, self.failed() ? &self : nullptr);
    }
  };
  here.schedule(*this);
}

void join::await_children(worker& here, std::size_t running) noexcept {
  if ((state_.clear_bits(here.threaded(), starting_bit) & stop_bit) != 0) {
    cancel_children(here);
  }
  release(here, unknown_count - running);
}

void join::cancel(worker& here) noexcept {
  if (state_.set_bits(here.threaded(), stop_bit) == 0) {
    cancel_children(here);
  }
}

/// Returns true if it falls to the caller to cancel the other children.
bool join::note_decisive(worker& here, const operation_base* failure) noexcept {
  first_failure_.update(here.threaded(), [failure](const operation_base* first) {
    return first != nullptr ? first : failure;
  });
  return state_.set_bits(here.threaded(), stop_bit) == 0;
}

void join::release(worker& here, std::size_t count) noexcept {
  if (running_.update(here.threaded(), [count](std::size_t left) { return left - count; }) ==
      count) {
    judge();
    parent_->notify(here, failed() ? this : nullptr);
  }
}

void join::on_child_finished(waiter& base, worker& here, const operation_base* failed) noexcept {
  auto& self = static_cast<join&>(base);
  if ((failed == nullptr && self.kind_ == kind::all) || !self.note_decisive(here, failed))
      [[likely]] {
    self.release(here, 1);
    return;
  }
  self.run = [](job& item, worker& later) noexcept {
    static_cast<join&>(item).cancel_children(later);
    static_cast<join&>(item).release(later, 1);
  };
  here.schedule(self);
}

void join::throw_awaited_twice() {
  throw_error(errc::invalid_argument, "this combinator has been awaited before");
}

}  // namespace cofab::detail
