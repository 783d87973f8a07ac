#include "sched/cpu.hpp"
#include "sched/executor.hpp"

#include <cofab/detail/remote_completion.hpp>

namespace cofab::detail {
namespace {

constinit thread_local worker* acting_as = nullptr;

}  // namespace

worker* current_worker() noexcept { return acting_as; }
void act_as(worker* role) noexcept { acting_as = role; }

void spin_lock::wait_and_lock() noexcept {
  spin_until([this] {
    return !held_.load(std::memory_order_relaxed) &&
           !held_.exchange(true, std::memory_order_acquire);
  });
}

void worker::schedule_locked(job& item) noexcept {
  const spin_guard guard(ready_lock_);
  ready_.push(item);
}

job* worker::pop_locked() noexcept {
  const spin_guard guard(ready_lock_);
  return ready_.pop();
}

void worker::flush_driver() noexcept {
  flush_wanted_ = false;
  owner_.outside().flush(*this);
}

void dispatch(executor& owner, job& item) noexcept {
  if (acting_as != nullptr && &acting_as->owner() == &owner) {
    item.run(item, *acting_as);
  } else {
    owner.post(item);
  }
}

void remote_completion::expect(waiter& parent, worker& here) noexcept {
  parent_ = &parent;
  owner_ = &here.owner();
  owner_->add_wait(*this);
}

void remote_completion::complete(const operation_base* failed) noexcept {
  failed_ = failed;
  dispatch(*owner_, *this);
}

void remote_completion::deliver(job& base, worker& here) noexcept {
  auto& self = static_cast<remote_completion&>(base);
  self.owner_->remove_wait(self);
  self.parent_->notify(here, self.failed_);
}

}  // namespace cofab::detail
