#pragma once

#include <cofab/back_pressure.hpp>
#include <cofab/buffered.hpp>
#include <cofab/collectives.hpp>
#include <cofab/joined.hpp>
#include <cofab/operations.hpp>
#include <cofab/persistent.hpp>
#include <cofab/probe.hpp>

#include <string>

namespace cofab {
namespace detail {

/// Null if the communicator has no runtime.
fast_path* fast_path_of(const comm_state& comm) noexcept;

}  // namespace detail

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
  /// With `options.rnr.deadline`, one that has waited so long gives `receiver_not_ready` and is
  /// never delivered.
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

  /// Like `send`, but completes once `data` is copied. The message leaves when the worker next has
  /// a turn, and at the latest when the process leaves the job.
  ///
  /// It waits only while the buffer budget for that peer is spent, and only then can it be
  /// cancelled or miss a deadline. If the peer is lost first, `flush` and later sends say so.
  template <input_data T>
  [[gnu::always_inline]] bsend_op bsend(destination to, tag label, T&& data,
                                        location where = location::current()) const {
    return {*state_, quick_, to, label, std::forward<T>(data), where};
  }

  /// Completes when every `bsend` that has started on this communicator is on its way, so that
  /// its receiver needs nothing more from this process. A large one waits for its receive.
  ///
  /// If a rank was lost before its messages left, it waits for the others and then fails, once for
  /// each such rank. Cancelling ends the wait, and the messages stay in line.
  flush_op flush(location where = location::current()) const noexcept {
    return {state_, any_source, where};
  }

  /// The same for the messages to one rank.
  flush_op flush(destination to, location where = location::current()) const noexcept {
    return {state_, to, where};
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
  [[gnu::always_inline]] recv_op recv(source_filter from, tag_filter label, T&& data,
                                      location where = location::current()) const noexcept {
    return {kind::recv, *state_, lease_, from, label, 0, detail::output_bytes(data), where, quick_};
  }

  /// Receives a message of any size, and yields a `message` that owns it. If there is no memory
  /// for it, it is consumed and gives `limit_exceeded`. Otherwise like the other `recv`.
  recv_message_op recv(source_filter from, tag_filter label,
                       location where = location::current()) const noexcept {
    return {kind::recv_message, *state_, lease_, from, label, 0, {}, where};
  }

  /// Like `recv`, but behind the first message it also takes those that came along with it, while
  /// they fit: the next ones of the same sender, tag and size. A stream of small `bsend` calls
  /// comes that way, and is then received at the speed of a copy.
  template <output_data T>
  recv_many_op recv_many(source_filter from, tag_filter label, T&& data,
                         location where = location::current()) const noexcept {
    return {kind::recv_many, *state_, lease_, from, label, 0, detail::output_bytes(data), where};
  }

  /// Like `recv`, but yields an empty optional instead of waiting for a message to be sent. If it
  /// matches one that is large, synchronous or sent without credit, it does wait for the data.
  ///
  /// Before it gives up it transmits and polls, and then it lets other tasks run, so it can be
  /// called in a loop. In the midst of `bsend` calls it leaves all that to the end of the turn.
  template <output_data T>
  [[gnu::always_inline]] try_recv_op try_recv(source_filter from, tag_filter label, T&& data,
                                              location where = location::current()) const noexcept {
    return try_recv_op(std::in_place, kind::recv, *state_, lease_, from, label, 0U,
                       detail::output_bytes(data), where, quick_);
  }

  attempt_op<recv_message_op> try_recv(source_filter from, tag_filter label,
                                       location where = location::current()) const noexcept {
    return attempt_op<recv_message_op>(std::in_place, kind::recv_message, *state_, lease_, from,
                                       label, 0U, std::span<std::byte>(), where);
  }

  /// Completes when a matching message waits for a receive, and yields its `status`. The message
  /// stays, so another task can take it, and its sender can still withdraw a large one. It fails as
  /// `recv` does, and cancelling has no other effect.
  probe_op probe(source_filter from, tag_filter label,
                 location where = location::current()) const noexcept {
    return {*state_, lease_, from, label, where};
  }

  /// Is to `probe` what `try_recv` is to `recv`.
  attempt_op<probe_op> try_probe(source_filter from, tag_filter label,
                                 location where = location::current()) const noexcept {
    return attempt_op<probe_op>(std::in_place, *state_, lease_, from, label, where);
  }

  /// A handle of which each await sends what `data` then holds. `data` must stay at its address
  /// while the handle is used; a temporary that owns its data is moved in. A bad rank throws here.
  template <input_data T>
  persistent_send_handle persistent_send(destination to, tag label, T&& data,
                                         send_mode mode = send_mode::standard,
                                         location where = location::current()) const {
    return persistent_send_handle(
        detail::transfer_plan::make(detail::transfer_plan::kind_for(mode), state_, to, label,
                                    detail::input::from(std::forward<T>(data)), where));
  }

  /// A handle of which each await receives into `data`, and yields a `status`.
  template <output_data T>
  persistent_recv_handle persistent_recv(source_filter from, tag_filter label, T&& data,
                                         location where = location::current()) const {
    return persistent_recv_handle(detail::transfer_plan::make(
        kind::recv, state_, from, label, {detail::output_bytes(data), nullptr}, where));
  }

  /// Completes when `peer` is connected, has credit and room for any one eager send, and is not in
  /// RNR back-off. It reserves nothing, has no deadline, and cancelling has no other effect.
  send_op ready(destination peer, location where = location::current()) const noexcept {
    return {kind::ready, *state_, peer, {}, 0, {}, where};
  }

  /// Completes when the handshake with `peer` is done, for which `peer` must poll. It is optional:
  /// first use connects. Cancelling ends the wait, and the handshake goes on.
  send_op connect(destination peer, location where = location::current()) const noexcept {
    return {kind::connect, *state_, peer, {}, 0, {}, where};
  }

  /// Yields a member that has died, and that this call has not yielded before on this communicator.
  /// It connects to every member, in order to watch them.
  ///
  /// A rank that leaves the job has not died. Once no other member is left, it fails with
  /// `peer_closed` or `peer_failed`. Cancelling has no other effect.
  failure_op next_failure(location where = location::current()) const noexcept {
    return {*state_, lease_, where};
  }

  /// What carries messages to `peer`, such as "shared memory" or "libfabric tcp". Empty unless
  /// connected.
  [[nodiscard]] std::string transport(int peer) const;

  /// Whether `peer` is ready now, and how often and how long it has not been.
  [[nodiscard]] back_pressure pressure(int peer) const;

 private:
  detail::comm_lease lease_{state_};
  detail::fast_path* quick_ = detail::fast_path_of(*state_);
};

}  // namespace cofab
