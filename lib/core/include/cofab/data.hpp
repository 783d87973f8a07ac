#pragma once

#include <cofab/detail/block_cache.hpp>

#include <functional>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

namespace cofab {
namespace detail {

template <class T>
inline constexpr bool is_reference_wrapper = false;
template <class T>
inline constexpr bool is_reference_wrapper<std::reference_wrapper<T>> = true;

template <class T>
inline constexpr bool is_initializer_list = false;
template <class T>
inline constexpr bool is_initializer_list<std::initializer_list<T>> = true;

template <class T>
concept view_like =
    std::ranges::enable_view<T> || std::ranges::enable_borrowed_range<T> || is_initializer_list<T>;

/// Whether the bytes of a `T` mean the same in another process.
template <class T>
consteval bool self_contained() {
  if constexpr (!std::is_trivially_copyable_v<T> || std::is_pointer_v<T> ||
                std::is_member_pointer_v<T> || std::is_null_pointer_v<T> ||
                is_reference_wrapper<T> || view_like<T>) {
    return false;
  } else if constexpr (std::ranges::range<T>) {
    return self_contained<std::ranges::range_value_t<T>>();
  } else {
    return true;
  }
}

template <class T>
concept plain_object = !std::ranges::range<T> && self_contained<std::remove_cvref_t<T>>();

template <class T>
concept plain_range = std::ranges::contiguous_range<T> && std::ranges::sized_range<T> &&
                      self_contained<std::ranges::range_value_t<T>>();

template <class T>
concept character = std::same_as<T, char> || std::same_as<T, wchar_t> || std::same_as<T, char8_t> ||
                    std::same_as<T, char16_t> || std::same_as<T, char32_t>;

/// It would be sent with its terminator, which is rarely meant.
template <class T>
concept string_literal =
    std::rank_v<std::remove_reference_t<T>> == 1 && std::is_const_v<std::remove_reference_t<T>> &&
    character<std::remove_extent_t<std::remove_cvref_t<T>>>;

/// Whether the data outlives the expression that names it.
template <class T>
concept borrowed = std::is_lvalue_reference_v<T> || std::ranges::borrowed_range<T>;

template <class T>
auto elements_of(T& value) noexcept {
  if constexpr (std::ranges::range<T&>) {
    return std::span(std::ranges::data(value), std::ranges::size(value));
  } else {
    return std::span(std::addressof(value), 1);
  }
}

// Compilers quote these names when a call does not match.

template <class T>
inline constexpr bool is_object_or_contiguous_range_that_is_trivially_copyable_and_no_pointer =
    plain_object<T&> || plain_range<T&>;

template <class T>
inline constexpr bool is_writable_and_no_temporary =
    borrowed<T> &&
    !std::is_const_v<typename decltype(elements_of(std::declval<T&>()))::element_type>;

}  // namespace detail

/// What can be sent: a trivially copyable object, or a contiguous range of them.
template <class T>
concept input_data =
    detail::is_object_or_contiguous_range_that_is_trivially_copyable_and_no_pointer<T> &&
    !detail::string_literal<T>;

/// What can be received into: the same, if it is writable and not a temporary.
template <class T>
concept output_data = input_data<T> && detail::is_writable_and_no_temporary<T>;

namespace detail {

struct kept_value : block_allocated {
  virtual ~kept_value() = default;
};

template <class T>
struct kept final : kept_value {
  template <class Temporary>
  kept(std::in_place_t, Temporary&& temporary) : value(std::forward<Temporary>(temporary)) {}
  T value;
};

/// The bytes of an input, and their owner if the input was a temporary.
struct input {
  template <input_data T>
  static input from(T&& value) {
    if constexpr (borrowed<T>) {
      return {std::as_bytes(elements_of(value)), nullptr};
    } else if constexpr (is_initializer_list<std::remove_cvref_t<T>> || std::is_array_v<T>) {
      return from(std::vector(std::ranges::begin(value), std::ranges::end(value)));
    } else {
      auto owned =
          std::make_unique<kept<std::remove_const_t<T>>>(std::in_place, std::forward<T>(value));
      const auto view = std::as_bytes(elements_of(owned->value));
      return {view, std::move(owned)};
    }
  }

  std::span<const std::byte> bytes;
  std::unique_ptr<kept_value> owner;
};

template <class T>
std::span<std::byte> output_bytes(T& value) noexcept {
  return std::as_writable_bytes(elements_of(value));
}

}  // namespace detail
}  // namespace cofab
