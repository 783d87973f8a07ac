#pragma once

#include <cofab/data.hpp>
#include <cofab/detail/operation.hpp>
#include <cofab/reduction.hpp>

/// The arguments of collectives with their types erased, so that each is compiled once.
namespace cofab::detail {

template <class Data>
using element_of = typename decltype(elements_of(std::declval<Data&>()))::value_type;

/// As much of a type as means the same to every compiler.
struct element_type {
  enum class family : std::uint8_t { none, signed_integer, unsigned_integer, floating, other };

  /// An array counts as its elements.
  template <class T>
  static consteval element_type of() {
    if constexpr (std::ranges::range<T>) {
      return of<std::ranges::range_value_t<T>>();
    } else if constexpr (std::integral<T> && !character<T>) {
      return {std::is_signed_v<T> ? family::signed_integer : family::unsigned_integer, sizeof(T)};
    } else {
      return {std::floating_point<T> ? family::floating : family::other, sizeof(T)};
    }
  }

  family sort = family::none;
  std::uint32_t size = 0;
};

/// How many elements of a buffer belong to each rank.
struct element_counts {
  std::span<const std::size_t> counts;
  std::size_t element_size;
};

template <class Op, class Data>
concept reduction_for =
    std::is_invocable_r_v<element_of<Data>, Op&, const element_of<Data>&, const element_of<Data>&>;

template <class Left, class Right>
concept same_elements = std::same_as<element_of<Left>, element_of<Right>>;

/// Bytes and structs may stand for anything, but no number arrives as another kind of number.
template <class Left, class Right>
inline constexpr bool have_the_same_kind_of_number = [] {
  constexpr element_type left = element_type::of<element_of<Left>>();
  constexpr element_type right = element_type::of<element_of<Right>>();
  const auto is_number = [](element_type type) {
    return type.sort != element_type::family::other && type.size > 1;
  };
  return !is_number(left) || !is_number(right) ||
         (left.sort == right.sort && left.size == right.size);
}();

/// Its `reduction_code`, or one past the last for any other callable.
template <class Op>
inline constexpr std::uint8_t code_of = static_cast<std::uint8_t>(reduction_code::replace) + 1;
template <reduction_code Code>
inline constexpr std::uint8_t code_of<reduction<Code>> = static_cast<std::uint8_t>(Code);

/// The operator of a reduction, for one type of element.
struct combiner {
  /// `result` may be `left` or `right`, but overlaps them in no other way.
  using function = void (*)(void* op, const std::byte* left, const std::byte* right,
                            std::span<std::byte> result);

  template <class T, class Op>
  static combiner from(Op&& op) {
    static_assert(alignof(T) <= block_alignment, "a reduction aligns elements to 64 bytes at most");
    check_callable_argument<Op>();
    using plain = std::decay_t<Op>;
    if constexpr (std::is_empty_v<plain> && std::is_trivial_v<plain> &&
                  std::default_initializable<plain>) {
      return make<T, plain>([](void*, auto... data) { each<T>(plain{}, data...); }, nullptr);
    } else if constexpr (std::is_lvalue_reference_v<Op> && !std::is_pointer_v<plain>) {
      using target = std::remove_reference_t<Op>;
      return make<T, target>(&call<T, target>, const_cast<plain*>(std::addressof(op)));
    } else {
      auto owned = std::make_unique<kept<plain>>(std::in_place, std::forward<Op>(op));
      combiner made =
          make<T, plain>(&call<T, plain>, static_cast<void*>(std::addressof(owned->value)));
      made.owner = std::move(owned);
      return made;
    }
  }

  function apply;
  void* state;
  std::unique_ptr<kept_value> owner;
  element_type type;
  std::uint32_t element_size;
  std::uint8_t code;
  bool may_throw;

 private:
  template <class T, class Op>
  static combiner make(function apply, void* state) noexcept {
    constexpr bool safe = std::is_nothrow_invocable_r_v<T, Op&, const T&, const T&>;
    return {apply, state, nullptr, element_type::of<T>(), sizeof(T), code_of<Op>, !safe};
  }

  template <class T, class Op>
  static void call(void* op, const std::byte* left, const std::byte* right,
                   std::span<std::byte> result) {
    each<T>(*static_cast<Op*>(op), left, right, result);
  }

  template <class T, class Op>
  static void each(Op&& op, const std::byte* left, const std::byte* right,
                   std::span<std::byte> result) {
    const auto combine = [&](std::size_t at) {
      return static_cast<T>(op(*reinterpret_cast<const T*>(left + at * sizeof(T)),
                               *reinterpret_cast<const T*>(right + at * sizeof(T))));
    };
    T* const out = reinterpret_cast<T*>(result.data());
    const std::size_t count = result.size() / sizeof(T);
    std::size_t done = 0;
    if constexpr (std::is_arithmetic_v<T>) {
      // A fixed number of loads ahead of their stores is vectorised at -O2, whatever may overlap.
      constexpr std::size_t lanes = 32 / sizeof(T);
      for (; done + lanes <= count; done += lanes) {
        T block[lanes];
        for (std::size_t lane = 0; lane < lanes; ++lane) {
          block[lane] = combine(done + lane);
        }
        for (std::size_t lane = 0; lane < lanes; ++lane) {
          out[done + lane] = block[lane];
        }
      }
    }
    for (; done < count; ++done) {
      out[done] = combine(done);
    }
  }
};

}  // namespace cofab::detail
