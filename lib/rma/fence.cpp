// A fence settles this rank's operations, and then the ranks meet in a barrier on the window's own
// communicator.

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

void after_meeting(epoch_id id, bool stays_open) {
  with_epoch(id, [&](window_state& window, epoch_state& epoch) {
    window.after_meeting(epoch, stays_open);
  });
}

}  // namespace

epoch_id window_state::open_fence(const char* operation) {
  if (const char* conflict = conflict_for(kind::fence)) {
    throw error(errc::bad_epoch, fmt::format("{}: {}", operation, conflict));
  }
  epoch_state& epoch = add_epoch(kind::fence);
  epoch.barred = true;
  return epoch.id;
}

bool window_state::close_fence(epoch_state& epoch) {
  if (std::exchange(epoch.barred, true)) {
    throw error(errc::bad_epoch, "fence: the epoch is being closed");
  }
  service_.forget_shortcuts(epoch);
  return !unsettled_routes_.empty();
}

void window_state::after_meeting(epoch_state& epoch, bool stays_open) noexcept {
  epoch.barred = false;
  if (!stays_open) {
    end_epoch(epoch);
  } else if (epoch.orphaned) {
    abort(epoch);
  }
}

void window_state::miss_meeting(epoch_state& epoch, abandonment why) noexcept {
  end_epoch(epoch);
  service_.abandon_next_collective(*channel_, why);
}

task<epoch_handle> open_fence(epoch_handle epoch, std::source_location where) {
  const comm ranks = channel_or_empty(epoch.channel);
  epoch.ref.id = window_service::with_window(
      "fence", *ranks.state(), [](window_state& window) { return window.open_fence("fence"); });
  try {
    co_await ranks.barrier(where);
  } catch (...) {
    after_meeting(epoch.ref.id, false);
    rethrow_for("fence");
  }
  after_meeting(epoch.ref.id, true);
  co_return epoch;
}

namespace {

task<> meet(epoch_ref epoch, comm ranks, bool reopen, std::source_location where) {
  window_service::check_home("fence", epoch.home);
  bool unsettled = false;
  if (!with_epoch(epoch.id, [&](window_state& window, epoch_state& state) {
        unsettled = window.close_fence(state);
      })) {
    throw error(errc::bad_epoch, "fence: the epoch is closed");
  }
  try {
    if (unsettled) {
      co_await closing_op(window_op::verb::settle, epoch, every_target, where);
    }
  } catch (const error& cause) {
    const auto code = static_cast<errc>(cause.code().value());
    with_epoch(epoch.id, [&](window_state& window, epoch_state& state) {
      window.miss_meeting(state, {code, cause.peer() < 0 ? ranks.rank() : cause.peer()});
    });
    throw;
  }
  try {
    co_await ranks.barrier(where);
  } catch (...) {
    after_meeting(epoch.id, false);
    rethrow_for("fence");
  }
  after_meeting(epoch.id, reopen);
}

}  // namespace

task<> end_fence(epoch_ref epoch, std::shared_ptr<comm_state> channel, bool reopen,
                 std::source_location where) {
  return meet(epoch, channel_or_empty(std::move(channel)), reopen, where).in_order();
}

}  // namespace cofab::detail
