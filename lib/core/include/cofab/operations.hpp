#pragma once

#include <cofab/detail/message_op.hpp>
#include <cofab/detail/shortcuts.hpp>
#include <cofab/detail/strand.hpp>
#include <cofab/message.hpp>

namespace cofab {
namespace detail {

struct send_state : message_op {
  send_state(kind action, const comm_state& comm, destination to, tag label,
             std::uint32_t context_bits, input payload, std::source_location origin) noexcept
      : message_op(action, comm, to, label.value, context_bits,
                   const_cast<std::byte*>(payload.bytes.data()), payload.bytes.size(), origin),
        owner(std::move(payload.owner)) {}

  bool start(waiter& notified, worker& here) noexcept;
  void cancel(worker& here) noexcept;
  void take() { settle(); }

  std::unique_ptr<kept_value> owner;

 protected:
  using message_op::message_op;
};

struct recv_state : message_op {
  recv_state(kind action, const std::shared_ptr<comm_state>& comm, source_filter from,
             tag_filter label, std::uint32_t context_bits, std::span<std::byte> buffer,
             std::source_location origin, shortcuts* engine = nullptr) noexcept
      : message_op(action, *comm, from, label.value,
                   context_bits | (label.any ? match_key::any_tag_bit : 0), buffer.data(),
                   buffer.size(), origin) {
    quick = engine;
    if (from.mode == addressing::any_source) {
      senders = comm;
    }
  }

  bool start(waiter& notified, worker& here) noexcept;
  void cancel(worker& here) noexcept;

  status take() {
    settle();
    return {rank, tag{key.tag}, size};
  }

  /// Only for `any_source`.
  std::shared_ptr<comm_state> senders;
};

struct recv_message_state : recv_state {
  using recv_state::recv_state;
  stored_message_ptr storage;
};

}  // namespace detail

/// A send. It starts when it is awaited, and may be moved until then.
class [[nodiscard("a send does nothing until it is awaited")]] send_op : public detail::send_state {
 public:
  using send_state::send_state;

  static detail::batch_start start_all(std::span<send_op> ops, detail::waiter& notified,
                                       detail::worker& here) noexcept;
};

/// A receive into the caller's buffer. It starts when it is awaited, and may be moved until then.
class [[nodiscard("a receive does nothing until it is awaited")]] recv_op
    : public detail::recv_state {
 public:
  using recv_state::recv_state;

  static detail::batch_start start_all(std::span<recv_op> ops, detail::waiter& notified,
                                       detail::worker& here) noexcept;
};

// A shortcut does not count as one of the strand's steps, since `ends_turn` sees to fairness.
template <>
[[gnu::always_inline]] inline bool detail::strand::await(recv_op& op) noexcept {
  if (shortcuts::open_to(op, *worker_) && op.quick->take(op)) {
    next_ = step::yield;
    return !op.quick->ends_turn(*worker_);
  }
  return await<recv_state>(op);
}

/// A receive of a message of any size.
class [[nodiscard("a receive does nothing until it is awaited")]] recv_message_op
    : public detail::recv_message_state {
 public:
  using recv_message_state::recv_message_state;

  message take() {
    const status about = recv_state::take();
    return {about, std::move(storage)};
  }
};

}  // namespace cofab
