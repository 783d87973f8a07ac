#pragma once

#include <cofab/data.hpp>
#include <cofab/reduction.hpp>

#include <array>
#include <atomic>

namespace cofab::detail {

template <class T>
concept atomic_element = std::is_arithmetic_v<T> && !std::same_as<T, bool> && sizeof(T) <= 8;

/// What a window knows of its elements once their type is erased.
struct window_element {
  enum class family : std::uint64_t { opaque, signed_integer, unsigned_integer, floating };

  template <class T>
  static constexpr window_element of() noexcept {
    return {sizeof(T), !atomic_element<T>       ? family::opaque
                       : std::floating_point<T> ? family::floating
                       : std::is_signed_v<T>    ? family::signed_integer
                                                : family::unsigned_integer};
  }

  bool operator==(const window_element&) const = default;

  std::size_t size;
  family kind;
};

/// Data that consists of `T`s: one, or a range of them.
template <class Data, class T>
concept made_of =
    std::same_as<std::remove_cvref_t<Data>, T> || std::same_as<std::ranges::range_value_t<Data>, T>;

template <class Data, class T>
concept elements_in = input_data<Data> && made_of<Data, T>;

template <class Data, class T>
concept elements_out = output_data<Data> && made_of<Data, T>;

template <class Op, class T>
concept named_reduction = std::same_as<Op, reduction<Op::code>> && std::invocable<Op, T, T>;

enum class fetch_kind : std::uint8_t { add, exchange, compare_swap };

/// An operand, and later the old value; then what `compare_swap` expects. Each has 8 bytes.
using atomic_operands = std::array<std::byte, 16>;

template <atomic_element T>
T fetch_and_change(fetch_kind how, T& element, T operand, T expected) noexcept {
  const std::atomic_ref<T> shared(element);
  if (how == fetch_kind::add) {
    return shared.fetch_add(operand);
  }
  if (how == fetch_kind::exchange) {
    return shared.exchange(operand);
  }
  shared.compare_exchange_strong(expected, operand);
  return expected;
}

}  // namespace cofab::detail
