#pragma once

#include <cofab/operations.hpp>

#include <optional>

namespace cofab {

/// Waits for a message and leaves it there. It starts when it is awaited.
class [[nodiscard("a probe does nothing until it is awaited")]] probe_op
    : public detail::recv_state {
 public:
  probe_op(const std::shared_ptr<detail::comm_state>& comm, source_filter from, tag_filter label,
           std::source_location origin) noexcept
      : recv_state(kind::probe, comm, from, label, 0, {}, origin) {
    lookup = manner::probing;
  }
};

/// A receive or probe that yields nothing where `Op` would wait for a message.
template <class Op>
class [[nodiscard("it does nothing until it is awaited")]] attempt_op : public Op {
 public:
  template <class... Arguments>
  explicit attempt_op(std::in_place_t, Arguments&&... arguments) noexcept
      : Op(std::forward<Arguments>(arguments)...) {
    this->lookup = detail::message_op::manner::trying;
  }

  std::optional<detail::result_of<Op>> take() {
    if (this->lookup == detail::message_op::manner::missed) {
      this->settle();
      return std::nullopt;
    }
    return Op::take();
  }
};

using try_recv_op = attempt_op<recv_op>;

template <>
[[gnu::always_inline]] inline bool detail::strand::await(try_recv_op& op) noexcept {
  if (shortcuts::open_to(op, *worker_) && (op.quick->take(op) || op.quick->miss(op))) [[likely]] {
    next_ = step::yield;
    return !op.quick->ends_turn(*worker_);
  }
  return await<recv_state>(op);
}

}  // namespace cofab
