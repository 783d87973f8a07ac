// A fence settles this rank's operations, and then the ranks meet on the window's own
// communicator.

#include "core/collectives/collective.hpp"
#include "rma/window_service.hpp"

#include <cofab/window.hpp>

#include <fmt/core.h>

namespace cofab::detail {
namespace {

/// Calls `act(window, epoch)` inside the engine, unless the epoch has ended.
template <class Action>
bool with_epoch(epoch_id id, Action act) {
  return window_service::inside(*current_worker(), [&](window_service& service) {
    epoch_state* const epoch = service.epochs().find(id);
    if (epoch != nullptr) {
      act(*epoch->window, *epoch);
    }
    return epoch != nullptr;
  });
}

task<> meet_all(const window_view& window, std::source_location where) {
  return perform<meeting_only>(window.channel, sign(collective_kind::fence), where);
}

void after_meeting(epoch_id id, bool stays_open) {
  with_epoch(id, [&](window_state& window, epoch_state& epoch) {
    window.after_meeting(epoch, stays_open);
  });
}

/// Call this in a `catch`. `opening` says that the meeting would have opened an epoch.
[[noreturn]] void after_failed_meeting(epoch_id id, bool opening) {
  try {
    throw;
  } catch (const error& cause) {
    // A rank may have got through a meeting that was cancelled, and would wait at the next.
    if (opening && cause.code() == errc::cancelled) {
      with_epoch(id, [&](window_state& window, epoch_state& epoch) {
        window.miss_meeting(epoch, {errc::epoch_aborted, window.rank()});
      });
    }
    after_meeting(id, false);
    rethrow_for("fence");
  }
}

}  // namespace

epoch_state& window_state::open_fence(const char* operation, std::source_location where) {
  if (const char* conflict = conflict_for(kind::fence)) {
    throw error(errc::bad_epoch, fmt::format("{}: {}", operation, conflict));
  }
  epoch_state& epoch = add_epoch(kind::fence, where);
  epoch.barred = true;
  epoch.closes_window = std::string_view(operation) == "close";
  return epoch;
}

bool window_state::close_fence(epoch_state& epoch, std::source_location where) {
  if (std::exchange(epoch.barred, true)) {
    throw error(errc::bad_epoch, "fence: the epoch is being closed");
  }
  service_.forget_shortcuts(epoch);
  // If it stays open, it is the next epoch.
  trace(epoch, trace_event::shape::end);
  epoch.since = service_.here().owner().clock().stamp();
  epoch.where = where;
  trace(epoch, trace_event::shape::begin);
  return !unsettled_routes_.empty();
}

void window_state::after_meeting(epoch_state& epoch, bool stays_open) noexcept {
  epoch.barred = false;
  if (!stays_open) {
    end_epoch(epoch);
  } else if (epoch.orphaned) {
    abort(epoch);
  } else if (last_target_ != nullptr) {
    offer_shortcut(epoch, *last_target_);
  }
}

void window_state::miss_meeting(epoch_state& epoch, abandonment why) noexcept {
  end_epoch(epoch);
  service_.abandon_next_collective(*channel_, why);
}

epoch_handle begin_fence(const char* operation, const view_ptr& view, std::source_location where) {
  epoch_handle epoch(view);
  window_service::check_home(operation, epoch.ref.home);
  window_service::inside(*current_worker(), [&](window_service& service) {
    window_state* const window = service.find_window(view->channel->context);
    if (window == nullptr) {
      throw error(errc::bad_epoch, fmt::format("{}: the window is closed", operation));
    }
    window->open_fence(operation, where).hand_to(epoch);
  });
  return epoch;
}

task<epoch_handle> open_fence(view_ptr window, std::source_location where) {
  epoch_handle epoch = begin_fence("fence", window, where);
  try {
    co_await meet_all(*window, where);
  } catch (...) {
    after_failed_meeting(epoch.ref.id, true);
  }
  after_meeting(epoch.ref.id, true);
  co_return epoch;
}

namespace {

task<> meet(epoch_ref epoch, view_ptr window, bool reopen, std::source_location where) {
  window_service::check_home("fence", epoch.home);
  bool unsettled = false;
  if (!with_epoch(epoch.id, [&](window_state& inside, epoch_state& state) {
        unsettled = inside.close_fence(state, where);
      })) {
    throw error(errc::bad_epoch, "fence: the epoch is closed");
  }
  try {
    if (unsettled) {
      co_await closing_op(window_op::verb::settle, epoch, every_target, where);
    }
  } catch (const error& cause) {
    const auto code = errc_of(cause);
    with_epoch(epoch.id, [&](window_state& inside, epoch_state& state) {
      inside.miss_meeting(state, code == errc::cancelled
                                     ? abandonment{errc::epoch_aborted, inside.rank()}
                                     : abandonment{code, cause.peer()});
    });
    throw;
  }
  try {
    co_await meet_all(*window, where);
  } catch (...) {
    after_failed_meeting(epoch.id, reopen);
  }
  after_meeting(epoch.id, reopen);
}

}  // namespace

task<> end_fence(epoch_ref epoch, const view_ptr& window, bool reopen, std::source_location where) {
  return meet(epoch, window, reopen, where).in_order();
}

}  // namespace cofab::detail
