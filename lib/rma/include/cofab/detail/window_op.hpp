#pragma once

#include <cofab/detail/message_op.hpp>
#include <cofab/detail/sync.hpp>
#include <cofab/group.hpp>

#include <array>

namespace cofab {

enum class lock_mode : bool { shared, exclusive };

namespace detail {

/// Names an epoch within its runtime. It is never 0, and means nothing once the epoch has ended.
using epoch_id = std::uint64_t;

/// Lets the operations of one epoch on one target go straight to its memory. There are none where
/// several workers run, or a trace is written.
struct shortcut {
  epoch_id epoch = 0;
  int target = 0;
  std::byte* memory = nullptr;
  std::size_t count = 0;
};

using shortcut_table = std::array<shortcut, 16>;

constexpr std::size_t shortcut_index(epoch_id epoch, int target) noexcept {
  return (epoch * 5 + static_cast<unsigned>(target)) % shortcut_table().size();
}

/// Refers to an epoch without keeping anything alive. It is checked on each use.
struct epoch_ref {
  executor* home = nullptr;
  const shortcut_table* shortcuts = nullptr;
  epoch_id id = 0;
};

class epoch_table;
class window_memory;

/// What the handles of a window and of its epochs share.
struct window_view {
  /// The window's own communicator. Its context names the window.
  std::shared_ptr<comm_state> channel;
  epoch_ref no_epoch;
  std::shared_ptr<const epoch_table> epochs;
  std::vector<std::size_t> counts;

  // Empty once the window is closed.
  std::span<std::byte> local;
  std::shared_ptr<window_memory> memory;
};

using view_ptr = std::shared_ptr<window_view>;

/// Owns an epoch, and aborts it if it is still open at the end.
class epoch_handle {
 public:
  epoch_handle() = default;
  explicit epoch_handle(const view_ptr& of) noexcept
      : ref(of ? of->no_epoch : epoch_ref()), window(of) {}
  epoch_handle(epoch_handle&& other) noexcept
      : ref(std::exchange(other.ref, {})),
        current_id(std::exchange(other.current_id, nullptr)),
        window(std::move(other.window)) {}

  epoch_handle& operator=(epoch_handle other) noexcept {
    std::swap(ref, other.ref);
    std::swap(current_id, other.current_id);
    window.swap(other.window);
    return *this;
  }

  ~epoch_handle() {
    if (current_id != nullptr && current_id->load(std::memory_order_relaxed) == ref.id)
        [[unlikely]] {
      abort();
    }
  }

  epoch_ref ref;
  /// In the window's `epoch_table`. It changes when the epoch ends.
  const std::atomic<epoch_id>* current_id = nullptr;
  view_ptr window;

 private:
  void abort() const noexcept;
};

/// What all operations on windows share.
struct window_op : message_op {
  enum class verb : unsigned char {
    // An `access_op`.
    put,
    get,
    accumulate,
    fetch,
    // An `opening_op`.
    post,
    start,
    lock,
    lock_all,
    // A `closing_op`.
    complete,
    wait,
    flush,
    unlock,
    settle,
  };

  window_op(verb chosen, const epoch_ref& within, destination target,
            std::source_location origin) noexcept
      : message_op(within.home, target, origin),
        action(chosen),
        shortcuts(within.shortcuts),
        epoch(within.id) {}

  bool start(waiter& notified, worker& here) noexcept;
  void cancel(worker& here) noexcept;

  void take() {
    if (failed()) [[unlikely]] {
      throw_window_failure();
    }
    state = phase::spent;
  }

  [[noreturn]] void throw_window_failure();

  [[nodiscard, gnu::always_inline]] const shortcut* find_shortcut(
      const worker& here) const noexcept {
    if (home != &here.owner() || start_as != readiness::ready) [[unlikely]] {
      return nullptr;
    }
    const shortcut& way = (*shortcuts)[shortcut_index(epoch, rank)];
    return way.epoch == epoch && way.target == rank ? &way : nullptr;
  }

  bool succeed_at_once() noexcept {
    start_as = readiness::used;
    state = phase::succeeded;
    return true;
  }

  verb action;
  /// Whether it has been given to the engine.
  bool entered = false;
  // These two are for an `access_op`. Here, one store sets all four.
  /// A `reduction_code` or a `fetch_kind`.
  std::uint8_t code = 0;
  /// It may not wait at the target for the post, because a notification follows.
  bool needs_post = false;
  const shortcut_table* shortcuts;
  epoch_id epoch;
};

struct opening_op : window_op {
  opening_op(verb chosen, const view_ptr& window, destination target, const group& ranks,
             std::source_location origin) noexcept
      : window_op(chosen, window ? window->no_epoch : epoch_ref(), target, origin),
        opened(window),
        members(ranks) {}

  opening_op(verb chosen, const view_ptr& window, destination target, lock_mode wanted,
             std::source_location origin) noexcept
      : window_op(chosen, window ? window->no_epoch : epoch_ref(), target, origin),
        opened(window),
        locking(wanted) {}

  /// If the result is never taken, this aborts the epoch.
  epoch_handle opened;
  group members;
  lock_mode locking{};
};

template <class Epoch>
struct [[nodiscard("an epoch opens only when this is awaited")]] open_op : opening_op {
  using opening_op::opening_op;

  Epoch take() {
    window_op::take();
    return Epoch(std::move(opened), rank);
  }
};

/// Stands for all the targets of an epoch.
inline constexpr destination every_target = source_filter(any_source);

struct [[nodiscard("it does nothing until it is awaited")]] closing_op : window_op {
  using window_op::window_op;

  [[gnu::always_inline]] bool start(waiter& notified, worker& here) noexcept {
    if (action == verb::flush && find_shortcut(here) != nullptr) {
      full_fence();
      return succeed_at_once();
    }
    return window_op::start(notified, here);
  }
};

}  // namespace detail
}  // namespace cofab
