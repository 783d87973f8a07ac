#pragma once

#include <cofab/operations.hpp>

namespace cofab::detail {

/// Every send with `internal_context` is one of these. Its key holds only the receiver's context,
/// and the engine needs ours to withdraw it when the collective is abandoned.
struct collective_send : send_op {
  collective_send(send_op plain, std::uint32_t context) noexcept
      : send_op(std::move(plain)), own_context(context) {}

  std::uint32_t own_context;
};

}  // namespace cofab::detail
