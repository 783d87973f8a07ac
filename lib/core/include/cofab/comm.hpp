#pragma once

#include <cofab/collectives.hpp>
#include <cofab/operations.hpp>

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
class comm : public collectives {
  using kind = detail::message_op::kind;

 public:
  using collectives::collectives;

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
};

}  // namespace cofab
