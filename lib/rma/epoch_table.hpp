#pragma once

#include <cofab/detail/window_op.hpp>

#include <memory>
#include <vector>

namespace cofab::detail {

class route;
class window_state;

/// An epoch that is open.
struct epoch_state : list_link {
  enum class kind : unsigned char { exposure, access, fence, lock, lock_all };

  [[nodiscard]] epoch_id id() const noexcept { return current_id.load(std::memory_order_relaxed); }

  void hand_to(epoch_handle& owner) const noexcept {
    owner.ref.id = id();
    owner.current_id = &current_id;
  }

  /// The entry's index, below a generation. Handles read it from any thread.
  std::atomic<epoch_id> current_id = 0;
  /// Null while this entry is unused.
  window_state* window = nullptr;
  kind what{};
  lock_mode locking{};
  /// No operation may start: it is being opened or closed.
  bool barred = false;
  /// A fence whose owner let go of it while the ranks were meeting.
  bool orphaned = false;
  /// A fence that `close` uses, and that the program knows nothing of.
  bool closes_window = false;
  /// Whether `take_locks` is on the stack.
  bool requesting = false;
  /// Empty for a fence.
  std::vector<route*> members;
  /// For how many members the lock has been requested, and granted.
  std::size_t requested = 0;
  std::size_t granted = 0;
  /// The `lock`, `complete` or `wait` that is under way.
  window_op* pending = nullptr;
  /// A bit for each shortcut that may be its own.
  unsigned shortcuts = 0;
  /// When it was opened, as a stamp of the `progress_clock`, and by which line.
  std::uint32_t since = 0;
  std::source_location where;
};

/// Finds an epoch by its id, or finds that it has ended. It allocates nothing once warm.
class epoch_table {
 public:
  [[nodiscard]] epoch_state* find(epoch_id id) const noexcept {
    const std::size_t index = static_cast<std::uint32_t>(id);
    epoch_state* const entry = index < entries_.size() ? entries_[index].get() : nullptr;
    return entry != nullptr && entry->id() == id && entry->window != nullptr ? entry : nullptr;
  }

  epoch_state& add(window_state& window, epoch_state::kind what) {
    if (unused_.empty()) {
      unused_.push_back(entries_.emplace_back(std::make_unique<epoch_state>()).get());
      unused_.back()->current_id = entries_.size() - 1;
    }
    epoch_state& added = *unused_.back();
    unused_.pop_back();
    added.window = &window;
    added.what = what;
    added.barred = added.orphaned = added.closes_window = added.requesting = false;
    added.members.clear();
    added.requested = added.granted = 0;
    added.pending = nullptr;
    return added;
  }

  void remove(epoch_state& ended) {
    ended.window = nullptr;
    ended.current_id.store(ended.id() + next_generation, std::memory_order_relaxed);
    unused_.push_back(&ended);
  }

 private:
  static constexpr epoch_id next_generation = epoch_id{1} << 32;

  /// The first stays null, so that no id is 0.
  std::vector<std::unique_ptr<epoch_state>> entries_{1};
  std::vector<epoch_state*> unused_;
};

}  // namespace cofab::detail
