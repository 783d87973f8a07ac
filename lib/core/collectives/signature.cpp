#include "core/collectives/signature.hpp"

#include <fmt/core.h>

#include <array>

namespace cofab::detail {
namespace {

std::size_t field(signature call, unsigned first_bit, unsigned end_bit) noexcept {
  return call.form >> first_bit & ((std::uint64_t{1} << (end_bit - first_bit)) - 1);
}

/// The names count from 1.
template <class Names>
std::string_view name_at(const Names& names, std::size_t number) noexcept {
  return number - 1 < names.size() ? names[number - 1] : "unknown";
}

}  // namespace

std::string_view name_of(signature call) noexcept {
  static constexpr auto names = std::to_array<std::string_view>(
      {"barrier", "making a window", "fence",     "close",     "dup",
       "shrink",  "split",           "allgather", "alltoall",  "allreduce",
       "scan",    "exclusive_scan",  "broadcast", "reduce",    "gather",
       "scatter", "gather",          "scatter",   "allgather", "alltoall"});
  return name_at(names, field(call, form_bit::kind, form_bit::op));
}

std::string describe(signature call) {
  using enum collective_kind;
  static constexpr std::array families{"signed integers", "unsigned integers", "floats", "objects"};
  static constexpr std::array ops{"sum",        "product", "min",       "max",
                                  "bit_and",    "bit_or",  "bit_xor",   "logical_and",
                                  "logical_or", "replace", "a callable"};
  const auto kind = static_cast<collective_kind>(field(call, form_bit::kind, form_bit::op));
  if (kind <= split) {
    return std::string(name_of(call));
  }
  std::string text =
      fmt::format("{} ({}, {}-byte {}", name_of(call),
                  kind >= counted_gather ? "with counts" : fmt::format("{} bytes", call.size),
                  field(call, form_bit::element_size, form_bit::root),
                  name_at(families, field(call, form_bit::family, form_bit::element_size)));
  if (const std::size_t op = field(call, form_bit::op, form_bit::may_throw); op != 0) {
    text += fmt::format(", {}{}", name_at(ops, op), may_throw(call) ? " that may throw" : "");
  }
  if (kind >= broadcast && kind <= counted_scatter) {
    text += fmt::format(", root {}", call.form >> form_bit::root);
  }
  return text + ')';
}

}  // namespace cofab::detail
