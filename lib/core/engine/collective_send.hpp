#pragma once

#include <cofab/operations.hpp>

#include <string_view>

namespace cofab::detail {

/// What a report or a trace shows in place of a collective's messages.
struct collective_call {
  const comm_state* comm;
  std::string_view name;
  std::source_location where;
};

/// Every send with `internal_context` is one of these. Its key holds only the receiver's context,
/// and the engine needs ours to withdraw it when the collective is abandoned.
struct collective_send : send_op {
  collective_send(send_op plain, std::uint32_t context) noexcept
      : send_op(std::move(plain)), own_context(context) {}

  std::uint32_t own_context;
  /// Only with `in_collective`.
  const collective_call* call = nullptr;
};

template <class Receive>
struct collective_receive : Receive {
  using Receive::Receive;

  const collective_call* call = nullptr;
};

/// The collective that `op` is part of, or null.
inline const collective_call* collective_of(const message_op& op) noexcept {
  if (op.in_collective == 0) {
    return nullptr;
  }
  if (op.what == message_op::kind::recv_message) {
    return static_cast<const collective_receive<recv_message_op>&>(op).call;
  }
  return op.what == message_op::kind::recv
             ? static_cast<const collective_receive<recv_op>&>(op).call
             : static_cast<const collective_send&>(op).call;
}

}  // namespace cofab::detail
