#pragma once

#include <cofab/detail/wait_list.hpp>

namespace cofab {

/// A flag that tasks can wait for. Any thread may set it. It must outlive its waits.
class event {
 public:
  class [[nodiscard("a wait does nothing until it is awaited")]] wait_op
      : public detail::listed_op {
   public:
    wait_op(event& awaited, detail::wait_site site) noexcept
        : listed_op(awaited.lock_, site), event_(awaited) {}

    bool start(detail::waiter& parent, detail::worker& here) noexcept;
    void take() const { throw_if_failed("wait for an event"); }

   private:
    event& event_;
  };

  /// Ends every wait, now and until `reset`.
  void set() noexcept;
  void reset() noexcept;
  [[nodiscard]] bool is_set() const noexcept;

  /// Completes when the event is set. Cancelling ends the wait at once.
  wait_op wait(std::source_location where = std::source_location::current()) noexcept {
    return {*this, {"wait for an event", where}};
  }

 private:
  mutable detail::spin_lock lock_;
  bool set_ = false;
  detail::list<wait_op> waiting_;
};

}  // namespace cofab
