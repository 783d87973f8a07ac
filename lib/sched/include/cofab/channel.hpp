#pragma once

#include <cofab/detail/wait_list.hpp>

#include <deque>
#include <optional>

namespace cofab {

/// A bounded queue between the tasks and threads of one process. Values, senders and receivers are
/// each served in order. It must outlive its operations.
template <class T>
class channel {
  static_assert(std::is_nothrow_move_constructible_v<T>, "a channel moves its values under a lock");

 public:
  class [[nodiscard("a send does nothing until it is awaited")]] send_op
      : public detail::listed_op {
   public:
    send_op(channel& to, T value, std::source_location where) noexcept
        : listed_op(to.lock_, {"send on a channel", where}),
          channel_(to),
          value_(std::move(value)) {}

    bool start(detail::waiter& parent, detail::worker& here) noexcept {
      detail::wake_list woken;
      const detail::spin_guard guard(channel_.lock_);
      if (std::exchange(started_, true)) {
        error_ = errc::invalid_argument;
      } else if (channel_.closed_) {
        error_ = errc::peer_closed;
      } else if (!channel_.put(value_, woken)) {
        enlist(channel_.senders_, parent, here);
        return false;
      }
      return true;
    }

    void take() const { throw_if_failed("send on a channel"); }

   private:
    friend channel;

    channel& channel_;
    T value_;
    bool started_ = false;
  };

  class [[nodiscard("a receive does nothing until it is awaited")]] recv_op
      : public detail::listed_op {
   public:
    recv_op(channel& from, std::source_location where) noexcept
        : listed_op(from.lock_, {"receive from a channel", where}), channel_(from) {}

    bool start(detail::waiter& parent, detail::worker& here) noexcept {
      value_.reset();
      error_ = {};
      detail::wake_list woken;
      const detail::spin_guard guard(channel_.lock_);
      if (channel_.get(value_, woken) || channel_.closed_) {
        return true;
      }
      enlist(channel_.receivers_, parent, here);
      return false;
    }

    std::optional<T> take() {
      throw_if_failed("receive from a channel");
      return std::move(value_);
    }

   private:
    friend channel;

    channel& channel_;
    std::optional<T> value_;
  };

  /// With a capacity of 0, each send waits for a receive.
  explicit channel(std::size_t capacity) : capacity_(capacity) {}

  /// Completes when `value` is in the channel, or fails with `peer_closed` once that is closed.
  /// If it is cancelled, the value is not delivered.
  send_op send(T value, std::source_location where = std::source_location::current()) noexcept {
    return {*this, std::move(value), where};
  }

  /// Yields the next value, or nothing once the channel is closed and empty. If it is cancelled,
  /// the value stays for the next receive.
  recv_op recv(std::source_location where = std::source_location::current()) noexcept {
    return {*this, where};
  }

  /// Moves from `value` only if it returns true.
  bool try_send(T&& value) {
    detail::wake_list woken;
    const detail::spin_guard guard(lock_);
    return !closed_ && put(value, woken);
  }

  bool try_send(const T& value) { return try_send(T(value)); }

  std::optional<T> try_recv() {
    std::optional<T> value;
    detail::wake_list woken;
    const detail::spin_guard guard(lock_);
    get(value, woken);
    return value;
  }

  /// Fails the sends that wait, and all later ones. What is in the channel can still be received.
  void close() noexcept {
    detail::wake_list woken;
    const detail::spin_guard guard(lock_);
    closed_ = true;
    woken.add_all(senders_, errc::peer_closed);
    woken.add_all(receivers_);
  }

 private:
  bool put(T& value, detail::wake_list& woken) {
    if (!receivers_.empty()) {
      receivers_.front().value_.emplace(std::move(value));
      woken.add(receivers_.front());
    } else if (values_.size() < capacity_) {
      values_.push_back(std::move(value));
    } else {
      return false;
    }
    return true;
  }

  bool get(std::optional<T>& value, detail::wake_list& woken) {
    if (!senders_.empty()) {
      values_.push_back(std::move(senders_.front().value_));
      woken.add(senders_.front());
    }
    if (values_.empty()) {
      return false;
    }
    value.emplace(std::move(values_.front()));
    values_.pop_front();
    return true;
  }

  detail::spin_lock lock_;
  bool closed_ = false;
  std::size_t capacity_;
  std::deque<T> values_;
  detail::list<send_op> senders_;
  detail::list<recv_op> receivers_;
};

}  // namespace cofab
