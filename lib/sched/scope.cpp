#include <cofab/scope.hpp>

#include <vector>

namespace cofab {
namespace detail {

scope_child::scope_child(scope& parent) noexcept
    : background(*parent.owner_),
      list_link{},
      parent_(parent),
      collector_{{[](detail::job& base, worker& here) noexcept {
                   auto& self =
                       static_cast<scope_child&>(*static_cast<background_job&>(base).whole);
                   self.parent_.retire(self, here);
                 }},
                 this} {}

// Collecting runs the user's destructors, which a notification must not.
void scope_child::on_finished(worker& here) noexcept { here.schedule(collector_); }

}  // namespace detail

bool scope::run_op::start(detail::waiter& parent, detail::worker& here) noexcept {
  scope_.owner_ = &here.owner();
  scope_.parent_ = &parent;
  scope_.identity_ = this;
  scope_.spawn(std::move(body_).in_order());
  return false;
}

void scope::run_op::take() const {
  if (failed()) {
    std::rethrow_exception(scope_.failure_);
  }
}

void scope::adopt(detail::scope_child& child) noexcept {
  bool doomed = false;
  {
    const detail::spin_guard guard(lock_);
    children_.push_back(child);
    ++alive_;
    doomed = stopping_ && child.reserve_cancellation();
  }
  if (doomed) {
    child.send_cancellation();
  }
  child.launch();
}

void scope::retire(detail::scope_child& child, detail::worker& here) noexcept {
  const detail::outcome ending = child.collect();
  bool first_failure = false;
  {
    const detail::spin_guard guard(lock_);
    unlink(child);
    const bool expected = cancelled_on_request_ && ending.error() == errc::cancelled;
    first_failure = !ending && !expected && !failure_;
    if (first_failure) {
      failure_ = ending.exception();
    }
  }
  delete &child;
  if (first_failure) {
    stop(false);
  }
  if (detail::spin_guard guard(lock_); --alive_ != 0) {
    return;
  }
  parent_->notify(here, failure_ ? identity_ : nullptr);
}

void scope::stop(bool on_request) noexcept {
  std::vector<detail::scope_child*> reserved;
  {
    const detail::spin_guard guard(lock_);
    if (std::exchange(stopping_, true)) {
      return;
    }
    cancelled_on_request_ = on_request;
    for (auto& child : children_) {
      if (child.reserve_cancellation()) {
        reserved.push_back(&child);
      }
    }
  }
  for (detail::scope_child* child : reserved) {
    child->send_cancellation();
  }
}

}  // namespace cofab
