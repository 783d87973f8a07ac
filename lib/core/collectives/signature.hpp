#pragma once

#include "core/mix.hpp"

#include <cofab/detail/collective_data.hpp>

#include <string>

namespace cofab::detail {

enum class collective_kind : std::uint8_t {
  barrier = 1,
  make_window,
  fence,
  close_window,
  dup,
  shrink,
  split,
  allgather,
  alltoall,
  allreduce,
  scan,
  exclusive_scan,
  // From here on they have a root,
  broadcast,
  reduce,
  gather,
  scatter,
  // and from here on, counts.
  counted_gather,
  counted_scatter,
  // These two have no root.
  counted_allgather,
  counted_alltoall,
};

/// What ranks must agree on in a collective.
struct signature {
  std::uint64_t size;
  std::uint64_t form;

  bool operator==(const signature&) const = default;
};

/// Where each field starts in `signature::form`, which it fills up to the next.
namespace form_bit {
inline constexpr unsigned kind = 0;
inline constexpr unsigned op = 5;
inline constexpr unsigned may_throw = 10;
inline constexpr unsigned family = 11;
inline constexpr unsigned element_size = 14;
inline constexpr unsigned root = 36;
}  // namespace form_bit

constexpr signature sign(collective_kind kind, std::uint64_t size = 0, element_type type = {},
                         int root = 0) noexcept {
  constexpr std::uint64_t size_limit = 1U << (form_bit::root - form_bit::element_size);
  return {size, static_cast<std::uint64_t>(kind) << form_bit::kind |
                    static_cast<std::uint64_t>(type.sort) << form_bit::family |
                    type.size % size_limit << form_bit::element_size |
                    static_cast<std::uint64_t>(root) << form_bit::root};
}

inline signature sign(collective_kind kind, std::uint64_t size, const combiner& op,
                      int root = 0) noexcept {
  signature made = sign(kind, size, op.type, root);
  made.form |= (op.code + 1U) << form_bit::op | (op.may_throw ? 1U : 0U) << form_bit::may_throw;
  return made;
}

constexpr bool may_throw(signature call) noexcept {
  return (call.form >> form_bit::may_throw & 1) != 0;
}

/// Such as "reduce".
std::string_view name_of(signature call) noexcept;

/// Such as "reduce (16 bytes, 8-byte floats, sum, root 2)".
std::string describe(signature call);

}  // namespace cofab::detail
