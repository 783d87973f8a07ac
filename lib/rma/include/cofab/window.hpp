#pragma once

#include <cofab/comm.hpp>
#include <cofab/epoch.hpp>

namespace cofab {
namespace detail {

/// The part of `window` that does not depend on the element type.
class window_handle {
 public:
  window_handle() = default;
  explicit window_handle(view_ptr view) noexcept : view_(std::move(view)) {}
  window_handle(window_handle&&) noexcept = default;
  ~window_handle();

  window_handle& operator=(window_handle other) noexcept {
    view_.swap(other.view_);
    return *this;
  }

  /// Without `attached`, it allocates.
  static task<window_handle> create(comm ranks, window_element element, std::size_t count,
                                    std::optional<std::byte*> attached, std::source_location where);

  [[nodiscard]] std::span<std::byte> local() const noexcept {
    return view_ ? view_->local : std::span<std::byte>();
  }

  [[nodiscard]] const view_ptr& view() const noexcept { return view_; }
  [[nodiscard]] std::size_t size_at(int rank) const;
  task<status> wait_notify(source_filter from, tag_filter label, std::source_location where) const;
  task<> close(std::source_location where) const;

 private:
  view_ptr view_;
};

task<epoch_handle> open_fence(view_ptr window, std::source_location where);

}  // namespace detail

/// Memory of each rank of a communicator, which the others reach through epochs.
///
/// A rank can have one fence epoch open on it; or else one exposure, beside one access epoch or
/// any number of locks. Opening another fails with `bad_epoch`, and the window stays usable.
///
/// Destroying a window without `close` aborts its epochs and revokes remote access at once. The
/// other ranks then get `epoch_aborted` from whatever needs this one.
template <class T>
class [[nodiscard("a window is revoked when it is destroyed")]] window {
  static_assert(detail::self_contained<T>() && !std::is_const_v<T> && alignof(T) <= 4096,
                "a window holds trivially copyable elements, and no pointers");

  using location = std::source_location;
  using verb = detail::window_op::verb;

 public:
  /// An empty handle. Its operations fail with `invalid_argument`.
  window() = default;

  /// Collective. Yields a window whose part on this rank has `count` elements of zero bytes. Ranks
  /// on one host reach each other's parts directly, even while the target computes.
  ///
  /// It fails on every rank if one lacks the memory (`limit_exceeded`), if their element types
  /// differ (`invalid_argument`), or as any collective can.
  static task<window> allocate(const comm& ranks, std::size_t count,
                               location where = location::current()) {
    return create(ranks, count, std::nullopt, where).in_order();
  }

  /// The same over the caller's memory, which is borrowed until the window is closed or destroyed.
  /// Other ranks reach it only while this one polls.
  static task<window> attach(const comm& ranks, std::span<T> memory,
                             location where = location::current()) {
    return create(ranks, memory.size(), reinterpret_cast<std::byte*>(memory.data()), where)
        .in_order();
  }

  /// This rank's part. It is empty after `close`.
  [[nodiscard]] std::span<T> local() const noexcept {
    const std::span<std::byte> bytes = handle_.local();
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  /// How many elements the part of `rank` has. A bad rank throws `invalid_argument`.
  [[nodiscard]] std::size_t size(int rank) const { return handle_.size_at(rank); }

  /// Lets `origins` access `local()`, each in its next access epoch that has this rank as a target.
  /// It does not wait for them. If the origins are not on this host, they hear of it when this
  /// task next waits or yields.
  detail::open_op<exposure_epoch<T>> post(const group& origins,
                                          location where = location::current()) const noexcept {
    return {verb::post, handle_.view(), detail::every_target, origins, where};
  }

  /// Opens an epoch on `targets`. It does not wait for their posts, but nothing lands before them.
  detail::open_op<access_epoch<T>> start(const group& targets,
                                         location where = location::current()) const noexcept {
    return {verb::start, handle_.view(), detail::every_target, targets, where};
  }

  /// Collective. Completes when every rank has started it. If it fails or is cancelled, it fails on
  /// every rank that still waits.
  task<fence_epoch<T>> fence(location where = location::current()) const {
    return fence_of(handle_.view(), where).in_order();
  }

  /// Completes when the epoch holds the lock of `target`. Ranks get it in the order they asked, and
  /// so do the tasks of a rank. If a rank has died holding it, one waiter gets `peer_failed`, and
  /// the lock is free again. Cancelling withdraws the request.
  detail::open_op<lock_epoch<T>> lock(int target, lock_mode mode = lock_mode::exclusive,
                                      location where = location::current()) const noexcept {
    return {verb::lock, handle_.view(), target, mode, where};
  }

  /// Takes a shared lock of every rank, in rank order.
  detail::open_op<lock_epoch<T>> lock_all(location where = location::current()) const noexcept {
    return {verb::lock_all, handle_.view(), detail::every_target, lock_mode::shared, where};
  }

  /// Takes the oldest notification from a `put_notify` that matches, and yields its source, its tag
  /// and how many bytes it put. Wildcards, errors and cancelling are as for `comm::recv`.
  task<status> wait_notify(source_filter from, tag_filter label,
                           location where = location::current()) const {
    return handle_.wait_notify(from, label, where);
  }

  /// Collective. Completes when every rank has started it, and frees this rank's part. With an
  /// epoch open it fails with `bad_epoch` and does nothing. After any other failure, or if it is
  /// cancelled, the window is gone as if it had been destroyed.
  task<> close(location where = location::current()) const { return handle_.close(where); }

 private:
  explicit window(detail::window_handle made) noexcept : handle_(std::move(made)) {}

  static task<window> create(comm ranks, std::size_t count, std::optional<std::byte*> attached,
                             location where) {
    co_return window(co_await detail::window_handle::create(ranks, detail::window_element::of<T>(),
                                                            count, attached, where));
  }

  static task<fence_epoch<T>> fence_of(detail::view_ptr view, location where) {
    co_return fence_epoch<T>(co_await detail::open_fence(std::move(view), where), -1);
  }

  detail::window_handle handle_;
};

}  // namespace cofab
