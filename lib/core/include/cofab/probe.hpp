#pragma once

#include <cofab/operations.hpp>

#include <optional>

namespace cofab {

/// Waits for a message and leaves it there. It starts when it is awaited.
class [[nodiscard("a probe does nothing until it is awaited")]] probe_op
    : public detail::recv_state {
 public:
  probe_op(const detail::comm_state& comm, const detail::comm_lease& lease, source_filter from,
           tag_filter label, std::source_location origin) noexcept
      : recv_state(kind::probe, comm, lease, from, label, 0, {}, origin) {
    lookup = manner::probing;
  }
};

/// Waits for a rank to die, and yields it. It starts when it is awaited.
class [[nodiscard("next_failure does nothing until it is awaited")]] failure_op
    : public detail::recv_state {
 public:
  failure_op(const detail::comm_state& comm, const detail::comm_lease& lease,
             std::source_location origin) noexcept
      : recv_state(kind::probe, comm, lease, any_source, unused_tag, detail::internal_context, {},
                   origin) {
    lookup = manner::watching;
  }

  int take() { return recv_state::take().source; }

 private:
  static constexpr tag unused_tag{~std::uint64_t{0}};
};

/// A receive or probe that yields nothing where `Op` would wait for a message.
template <class Op>
class [[nodiscard("it does nothing until it is awaited")]] attempt_op : public Op {
 public:
  template <class... Arguments>
  [[gnu::always_inline]] explicit attempt_op(std::in_place_t, Arguments&&... arguments) noexcept
      : Op(std::forward<Arguments>(arguments)...) {
    this->lookup = detail::message_op::manner::trying;
  }

  [[gnu::always_inline]] static detail::fast_outcome take_fast_path(
      detail::fast_path& engine, const detail::request& asked) noexcept
    requires detail::has_fast_path<Op>
  {
    const detail::fast_outcome outcome = Op::take_fast_path(engine, asked);
    return outcome == detail::fast_outcome::none && engine.miss(asked)
               ? detail::fast_outcome::missed
               : outcome;
  }

  [[nodiscard]] std::optional<status> fast_result(detail::fast_outcome outcome) const noexcept {
    if (outcome == detail::fast_outcome::missed) {
      return std::nullopt;
    }
    return Op::fast_result(outcome);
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

}  // namespace cofab
