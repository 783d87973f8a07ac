#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace cofab {
namespace detail {

enum class reduction_code : std::uint8_t {
  sum,
  product,
  min,
  max,
  bit_and,
  bit_or,
  bit_xor,
  logical_and,
  logical_or,
  replace,
};

/// Integers are computed in this type, so that they wrap as the processor's atomics do.
template <class T>
struct wrapping : std::type_identity<const T&> {};

template <std::integral T>
struct wrapping<T> : std::make_unsigned<std::common_type_t<T, unsigned>> {};

template <reduction_code Code>
struct reduction {
  using enum reduction_code;
  static constexpr reduction_code code = Code;

  template <class T>
    requires(Code < bit_and || Code == replace || std::integral<T>)
  constexpr T operator()(const T& left, const T& right) const noexcept(std::is_scalar_v<T>) {
    using wide = typename wrapping<T>::type;
    if constexpr (Code == sum) {
      return static_cast<T>(static_cast<wide>(left) + static_cast<wide>(right));
    } else if constexpr (Code == product) {
      return static_cast<T>(static_cast<wide>(left) * static_cast<wide>(right));
    } else if constexpr (Code == min) {
      return right < left ? right : left;
    } else if constexpr (Code == max) {
      return left < right ? right : left;
    } else if constexpr (Code == bit_and) {
      return static_cast<T>(left & right);
    } else if constexpr (Code == bit_or) {
      return static_cast<T>(left | right);
    } else if constexpr (Code == bit_xor) {
      return static_cast<T>(left ^ right);
    } else if constexpr (Code == logical_and) {
      return static_cast<T>(left != 0 && right != 0);
    } else if constexpr (Code == logical_or) {
      return static_cast<T>(left != 0 || right != 0);
    } else {
      return right;
    }
  }
};

}  // namespace detail

// How reductions and `accumulate` combine two elements. Integers wrap on overflow.
inline constexpr detail::reduction<detail::reduction_code::sum> sum;
inline constexpr detail::reduction<detail::reduction_code::product> product;
inline constexpr detail::reduction<detail::reduction_code::min> min;
inline constexpr detail::reduction<detail::reduction_code::max> max;

// For integers only.
inline constexpr detail::reduction<detail::reduction_code::bit_and> bit_and;
inline constexpr detail::reduction<detail::reduction_code::bit_or> bit_or;
inline constexpr detail::reduction<detail::reduction_code::bit_xor> bit_xor;
inline constexpr detail::reduction<detail::reduction_code::logical_and> logical_and;
inline constexpr detail::reduction<detail::reduction_code::logical_or> logical_or;

/// Keeps the later of the two.
inline constexpr detail::reduction<detail::reduction_code::replace> replace;

}  // namespace cofab
