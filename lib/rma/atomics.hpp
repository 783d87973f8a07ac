#pragma once

#include "fabric/link.hpp"

#include <cofab/detail/element.hpp>

/// The atomics on memory at hand. Each returns false, and does nothing, if `code` names no
/// operation on such elements.
namespace cofab::detail {

/// `code` is a `reduction_code`. Unless `contended`, nobody else can be using the elements.
bool accumulate_into(window_element element, std::uint8_t code, std::byte* target,
                     fabric::bytes operands, bool contended) noexcept;

/// `code` is a `fetch_kind`.
bool fetch_from(window_element element, std::uint8_t code, std::byte* target,
                atomic_operands& value) noexcept;

}  // namespace cofab::detail
