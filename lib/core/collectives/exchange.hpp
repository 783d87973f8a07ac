#pragma once

#include "core/engine/collective_send.hpp"

#include <cofab/detail/join.hpp>

namespace cofab::detail {

/// A send and a receive of one collective, at once. Unlike under `when_all`, the send does not wait
/// for company, and neither is moved. A `recv_message_op` yields its storage.
template <class Receive>
class [[nodiscard]] exchange_op final : public join {
 public:
  exchange_op(const std::shared_ptr<comm_state>& comm, tag sequence, destination to,
              std::span<const std::byte> sent, destination from, std::span<std::byte> received,
              const collective_call& call) noexcept
      : send_(send_op(message_op::kind::send, *comm, to, sequence, internal_context,
                      {sent, nullptr}, call.where),
              comm->context | internal_context),
        receive_(any_size ? message_op::kind::recv_message : message_op::kind::recv, comm, from,
                 sequence, internal_context, received, call.where) {
    send_.call = receive_.call = &call;
    start_alone();
  }

  exchange_op(exchange_op&&) noexcept = default;

  auto take() {
    if (failed()) [[unlikely]] {
      throw_if_first_failure(send_);
      throw_if_first_failure(receive_);
    }
    if constexpr (any_size) {
      return std::move(receive_.storage);
    }
  }

 private:
  static constexpr bool any_size = std::same_as<Receive, recv_message_op>;

  std::size_t start_children(worker& here) noexcept override {
    send_.in_collective = receive_.in_collective = 1;
    const std::size_t sending = start_child(send_, here, false);
    return sending + start_child(receive_, here, false);
  }

  void cancel_children(worker& here) noexcept override {
    send_.cancel(here);
    receive_.cancel(here);
  }

  collective_send send_;
  collective_receive<Receive> receive_;
};

}  // namespace cofab::detail
