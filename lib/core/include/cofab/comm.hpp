#pragma once

#include <cofab/operations.hpp>
#include <cofab/task.hpp>

#include <string>

namespace cofab {

/// A group of ranks, and a space in which their messages meet no others. Copies are cheap and refer
/// to the same communicator.
///
/// Messages from one rank to another are matched in the order their sends started, and receives in
/// the order they started.
///
/// Any operation can fail with `invalid_argument` (a bad rank), `peer_closed` (the peer has left),
/// `peer_failed` (it has died), `handshake_refused` or `cancelled`. The communicator stays usable.
/// Once an operation has completed, in whatever way, nothing touches its buffer.
class comm {
  using kind = detail::message_op::kind;
  using location = std::source_location;

 public:
  /// An empty handle. Its size is 0, so every rank is out of range.
  comm() noexcept;
  explicit comm(std::shared_ptr<detail::comm_state> state) noexcept : state_(std::move(state)) {}

  // No move, so that no handle is ever null.
  comm(const comm&) = default;
  comm& operator=(const comm&) = default;

  [[nodiscard]] int rank() const noexcept { return state_->rank; }
  [[nodiscard]] int size() const noexcept { return state_->size; }

  /// Sends `data`, which is borrowed until completion; a temporary that owns its data is moved in.
  ///
  /// Completes when the message is on its way and the receiver needs nothing more from this
  /// process. A large message, or one for a receiver that is far behind, waits for its receive.
  ///
  /// Cancelling withdraws it at once, without the peer's help, and it is never delivered. If data
  /// is already moving, it finishes instead.
  template <input_data T>
  send_op send(destination to, tag label, T&& data, location where = location::current()) const {
    return {kind::send, *state_, to, label, 0, detail::input::from(std::forward<T>(data)), where};
  }

  /// Like `send`, but completes only once a receive has matched it.
  template <input_data T>
  send_op ssend(destination to, tag label, T&& data, location where = location::current()) const {
    return {kind::ssend, *state_, to, label, 0, detail::input::from(std::forward<T>(data)), where};
  }

  /// Receives into `data`, which is borrowed until completion, and yields a `status`.
  ///
  /// Completes when the message is in `data`. A longer message fills `data`, is consumed, and gives
  /// `truncated`. With `any_source` it fails for lack of peers only when no other rank is left,
  /// or if its sender dies with the data under way.
  ///
  /// Cancelling leaves `data` untouched and the message for the next receive. If a message has
  /// already matched, the receive finishes instead.
  template <output_data T>
  recv_op recv(source_filter from, tag_filter label, T&& data,
               location where = location::current()) const noexcept {
    return {kind::recv, state_, from, label, 0, detail::output_bytes(data), where};
  }

  /// Receives a message of any size, and yields a `message` that owns it. If there is no memory
  /// for it, it is consumed and gives `limit_exceeded`. Otherwise like the other `recv`.
  recv_message_op recv(source_filter from, tag_filter label,
                       location where = location::current()) const noexcept {
    return {kind::recv_message, state_, from, label, 0, {}, where};
  }

  /// Completes when the handshake with `peer` is done, for which `peer` must poll. It is optional:
  /// first use connects. Cancelling ends the wait, and the handshake goes on.
  send_op connect(destination peer, location where = location::current()) const noexcept {
    return {kind::connect, *state_, peer, {}, 0, {}, where};
  }

  /// What carries messages to `peer`, such as "shared memory" or "libfabric tcp". Empty unless
  /// connected. Call it from a task.
  [[nodiscard]] std::string transport(int peer) const;

  // Collectives pair up by the order in which they start on this communicator. If ranks start
  // different ones, or with different sizes, all get `invalid_argument`. When one fails or is
  // cancelled on a rank, it fails on every rank that still waits, naming the rank that caused it.

  /// Completes when every rank has started it.
  task<> barrier(location where = location::current()) const;

  /// Fills `out` with every rank's `in`, in rank order. Both are borrowed until completion, and
  /// `out` is `size()` times as long as `in`. `in` may be this rank's part of `out`.
  template <input_data In, output_data Out>
  task<> allgather(In&& in, Out&& out, location where = location::current()) const {
    return allgather_bytes(detail::input::from(std::forward<In>(in)), detail::output_bytes(out),
                           where);
  }

  /// Yields a communicator of the same ranks, whose messages never meet those of this one.
  task<comm> dup(location where = location::current()) const;

  bool operator==(const comm&) const = default;

 private:
  task<> allgather_bytes(detail::input in, std::span<std::byte> out, location where) const;

  std::shared_ptr<detail::comm_state> state_;
};

}  // namespace cofab
