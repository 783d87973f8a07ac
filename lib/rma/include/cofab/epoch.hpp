#pragma once

#include <cofab/detail/access_op.hpp>
#include <cofab/task.hpp>

namespace cofab {

/// Operations on a window. Each starts when it is awaited, and may be moved until then.
template <class T>
using put_op = detail::write_op<T, detail::window_op::verb::put>;
template <class T>
using accumulate_op = detail::write_op<T, detail::window_op::verb::accumulate>;
template <class T>
using get_op = detail::read_op<T>;

namespace detail {

task<> put_and_notify(access_op put, const view_ptr& window, tag label);
task<> end_fence(epoch_ref epoch, const view_ptr& window, bool reopen, std::source_location where);

class epoch_base {
 public:
  epoch_base() = default;
  epoch_base(epoch_handle&& opened, int /*target*/) noexcept : handle_(std::move(opened)) {}

 protected:
  using location = std::source_location;
  using verb = window_op::verb;

  closing_op closing(verb how, location where, destination target = every_target) const noexcept {
    return {how, handle_.ref, target, where};
  }

  epoch_handle handle_;
};

}  // namespace detail

/// What an open epoch can do to its targets. Offsets count elements. Any number of tasks, on any
/// workers, may use one epoch.
///
/// Data is borrowed until the operation completes; a temporary that owns its data is moved in. An
/// operation sees the effect of those on the same target that completed before it started.
///
/// Each can fail with `out_of_range` (past the target's part), `bad_epoch` (the epoch is closed, or
/// the target is not in it), `invalid_argument`, `epoch_aborted`, `peer_failed` or `peer_closed`.
/// The first three change nothing. With `no_peer` as its target it does nothing.
///
/// Cancelling withdraws an operation that still waits for a post or for room. One that is under
/// way finishes.
template <class T>
class remote_access : public detail::epoch_base {
 public:
  using epoch_base::epoch_base;

  /// Writes `data` at `offset`. Completes when `data` may be reused; it is visible at the target
  /// once the epoch is flushed or closed.
  template <detail::elements_in<T> Data>
  put_op<T> put(destination target, std::size_t offset, Data&& data,
                location where = location::current()) const {
    return {handle_.ref, target, offset, std::forward<Data>(data), where};
  }

  /// The same for what converts to one element, such as a literal.
  put_op<T> put(destination target, std::size_t offset, T&& value,
                location where = location::current()) const {
    return {handle_.ref, target, offset, std::move(value), where};
  }

  /// Scatters `data` over the blocks of `remote`. With `local`, only those blocks of `data` are
  /// taken. Both sides must name equally many elements.
  template <detail::elements_in<T> Data>
  put_op<T> put(destination target, layout remote, Data&& data, std::optional<layout> local = {},
                location where = location::current()) const {
    return detail::shaped(put(target, 0, std::forward<Data>(data), where), std::move(remote),
                          std::move(local));
  }

  /// Fills `data` from `offset` on. Completes when it is filled.
  template <detail::elements_out<T> Data>
  get_op<T> get(destination target, std::size_t offset, Data&& data,
                location where = location::current()) const noexcept {
    return {handle_.ref, target, offset, detail::output_bytes(data), where};
  }

  /// Gathers the blocks of `remote` into `data`, or into its blocks in `local`.
  template <detail::elements_out<T> Data>
  get_op<T> get(destination target, layout remote, Data&& data, std::optional<layout> local = {},
                location where = location::current()) const {
    return detail::shaped(get(target, 0, data, where), std::move(remote), std::move(local));
  }

  /// A put, and then a notification for the target's `wait_notify`. The target gets that only once
  /// this data, and every put to it that had completed, is visible. Completes when the target
  /// needs nothing more from this process, which takes a `wait_notify` once the target has
  /// thousands queued. If it is cancelled, the data may land all the same.
  template <class Place, class Data>
    requires requires(const remote_access& epoch, Place place, Data&& data) {
      epoch.put(0, place, std::forward<Data>(data));
    }
  task<> put_notify(destination target, const Place& place, Data&& data, tag label,
                    location where = location::current()) const {
    using offset_or_layout = std::conditional_t<std::integral<Place>, std::size_t, layout>;
    return detail::put_and_notify(put_for_notify(target, static_cast<offset_or_layout>(place),
                                                 std::forward<Data>(data), where),
                                  handle_.window, label);
  }

  // The atomics, for windows of numbers. They are atomic per element against each other, from any
  // rank.

  /// Combines each element from `offset` on with the one in `data`. `op` is `cofab::sum` or another
  /// of those in <cofab/reduction.hpp>. Completes, and becomes visible, as `put` does.
  template <detail::elements_in<T> Data, detail::named_reduction<T> Op>
    requires detail::atomic_element<T>
  accumulate_op<T> accumulate(destination target, std::size_t offset, Data&& data, Op /*op*/,
                              location where = location::current()) const {
    return {handle_.ref, target,
            offset,      std::forward<Data>(data),
            where,       static_cast<std::uint8_t>(Op::code)};
  }

  template <detail::named_reduction<T> Op>
    requires detail::atomic_element<T>
  accumulate_op<T> accumulate(destination target, std::size_t offset, T&& value, Op op,
                              location where = location::current()) const {
    return accumulate<T, Op>(target, offset, std::move(value), op, where);
  }

  // These three complete when the element has changed, and yield the value that it had.

  auto fetch_add(destination target, std::size_t offset, T value,
                 location where = location::current()) const noexcept
    requires detail::atomic_element<T>
  {
    return fetch(detail::fetch_kind::add, target, offset, value, {}, where);
  }

  auto exchange(destination target, std::size_t offset, T value,
                location where = location::current()) const noexcept
    requires detail::atomic_element<T>
  {
    return fetch(detail::fetch_kind::exchange, target, offset, value, {}, where);
  }

  /// Stores `desired` if the element has the bits of `expected`.
  auto compare_swap(destination target, std::size_t offset, T expected, T desired,
                    location where = location::current()) const noexcept
    requires detail::atomic_element<T>
  {
    return fetch(detail::fetch_kind::compare_swap, target, offset, desired, expected, where);
  }

 private:
  detail::fetch_op<T> fetch(detail::fetch_kind how, destination target, std::size_t offset,
                            T operand, T expected, location where) const noexcept {
    return {how, handle_.ref, target, offset, operand, expected, where};
  }

  template <class Data>
  put_op<T> put_for_notify(destination target, std::size_t offset, Data&& data,
                           location where) const {
    return put(target, offset, std::forward<Data>(data), where);
  }

  template <class Data>
  put_op<T> put_for_notify(destination target, layout remote, Data&& data, location where) const {
    return put(target, std::move(remote), std::forward<Data>(data), {}, where);
  }
};

// An epoch that is destroyed while open is aborted: the ranks that wait on it get `epoch_aborted`,
// and its locks are released. What it had put may or may not land. Closing one twice is
// `bad_epoch`. If closing fails because of a peer, the epoch is over, and is aborted for the other
// peers that still wait on it.

/// The time in which some origins may access this rank's part of a window.
template <class T>
class [[nodiscard("an epoch is aborted when it is destroyed")]] exposure_epoch
    : public detail::epoch_base {
 public:
  using epoch_base::epoch_base;

  /// Completes when every origin has completed its epoch: their puts are visible in `local()`, and
  /// their gets have finished. If it is cancelled, the epoch stays open.
  detail::closing_op wait(location where = location::current()) const noexcept {
    return closing(verb::wait, where);
  }
};

/// The time in which this rank may access the targets that have posted to it.
template <class T>
class [[nodiscard("an epoch is aborted when it is destroyed")]] access_epoch
    : public remote_access<T> {
 public:
  using remote_access<T>::remote_access;

  /// Completes when every target has posted and needs nothing more from this process to finish its
  /// `wait`. It covers the operations that have started, and no more can start. If it is cancelled,
  /// await it again or destroy the epoch.
  detail::closing_op complete(
      std::source_location where = std::source_location::current()) const noexcept {
    return this->closing(detail::window_op::verb::complete, where);
  }
};

/// The time between two fences, in which every rank may access every other.
template <class T>
class [[nodiscard("an epoch is aborted when it is destroyed")]] fence_epoch
    : public remote_access<T> {
 public:
  using remote_access<T>::remote_access;

  /// Collective. Completes when all that the ranks did to this one is visible in `local()`. This
  /// object is then the next epoch. If it fails or is cancelled, the epoch is over, and it fails on
  /// every rank that still waits.
  task<> next(std::source_location where = std::source_location::current()) const {
    return detail::end_fence(this->handle_.ref, this->handle_.window, true, where);
  }

  /// The same, but no epoch follows.
  task<> close(std::source_location where = std::source_location::current()) const {
    return detail::end_fence(this->handle_.ref, this->handle_.window, false, where);
  }
};

/// The time in which this object holds the lock of one target, or a shared lock of all.
template <class T>
class [[nodiscard("an epoch is aborted when it is destroyed")]] lock_epoch
    : public remote_access<T> {
  using location = std::source_location;
  using verb = detail::window_op::verb;

 public:
  lock_epoch() = default;
  lock_epoch(detail::epoch_handle&& opened, int target) noexcept
      : remote_access<T>(std::move(opened), target),
        targets_(target < 0 ? detail::every_target : destination(target)) {}

  /// Completes when the operations that have started are done and visible at their targets.
  /// Cancelling ends only the wait.
  detail::closing_op flush(location where = location::current()) const noexcept {
    return flush(targets_, where);
  }

  /// The same for one target.
  detail::closing_op flush(destination target,
                           location where = location::current()) const noexcept {
    return this->closing(verb::flush, where, target);
  }

  /// Flushes, and releases the lock. Cancelling ends only the wait.
  detail::closing_op unlock(location where = location::current()) const noexcept {
    return this->closing(verb::unlock, where, targets_);
  }

 private:
  destination targets_ = detail::every_target;
};

}  // namespace cofab
