#include <cofab/event.hpp>
#include <cofab/mutex.hpp>

namespace cofab {

void detail::listed_op::cancel(worker&) noexcept {
  // What it waited for may be gone by now.
  if (!listed_.load(std::memory_order_relaxed)) {
    return;
  }
  wake_list woken;
  const spin_guard guard(*lock_);
  if (listed_.load(std::memory_order_relaxed)) {
    woken.add(*this, errc::cancelled);
  }
}

bool event::wait_op::start(detail::waiter& parent, detail::worker& here) noexcept {
  error_ = {};
  const detail::spin_guard guard(event_.lock_);
  if (!event_.set_) {
    enlist(event_.waiting_, parent, here);
  }
  return event_.set_;
}

void event::set() noexcept {
  detail::wake_list woken;
  const detail::spin_guard guard(lock_);
  set_ = true;
  woken.add_all(waiting_);
}

void event::reset() noexcept {
  const detail::spin_guard guard(lock_);
  set_ = false;
}

bool event::is_set() const noexcept {
  const detail::spin_guard guard(lock_);
  return set_;
}

bool mutex::lock_op::start(detail::waiter& parent, detail::worker& here) noexcept {
  error_ = {};
  const detail::spin_guard held(mutex_.lock_);
  if (std::exchange(mutex_.locked_, true)) {
    enlist(mutex_.waiting_, parent, here);
    return false;
  }
  granted_.held_ = &mutex_;
  return true;
}

std::optional<mutex::guard> mutex::try_lock() noexcept {
  const detail::spin_guard held(lock_);
  if (std::exchange(locked_, true)) {
    return std::nullopt;
  }
  return guard(*this);
}

void mutex::release() noexcept {
  detail::wake_list woken;
  const detail::spin_guard held(lock_);
  if (waiting_.empty()) {
    locked_ = false;
  } else {
    waiting_.front().granted_.held_ = this;
    woken.add(waiting_.front());
  }
}

}  // namespace cofab
