#include "rma/atomics.hpp"

#include <cstring>

namespace cofab::detail {
namespace {

template <class T>
T load(const void* source) noexcept {
  T number;
  std::memcpy(&number, source, sizeof number);
  return number;
}

/// Returns `visit(T{})` for the `T` that `element` describes.
template <class Visitor>
bool with_type(window_element element, Visitor visit) noexcept {
  const auto try_each = [&](auto... zero) {
    return ((element == window_element::of<decltype(zero)>() && visit(zero)) || ...);
  };
  return try_each(double{}, std::int64_t{}, std::uint64_t{}, float{}, std::int32_t{},
                  std::uint32_t{}, std::int16_t{}, std::uint16_t{}, std::int8_t{}, std::uint8_t{});
}

template <class T, class Op>
void combine_atomically(T& element, T operand, Op op) noexcept {
  const std::atomic_ref<T> shared(element);
  if constexpr (Op::code == reduction_code::sum) {
    shared.fetch_add(operand);
  } else {
    T old = shared.load(std::memory_order_relaxed);
    while (!shared.compare_exchange_weak(old, op(old, operand))) {
    }
  }
}

template <class T, class Op>
[[gnu::always_inline]] inline void combine_plainly(T* target, fabric::bytes operands) noexcept {
  for (std::size_t i = 0; i < operands.size() / sizeof(T); ++i) {
    target[i] = Op()(target[i], load<T>(operands.data() + i * sizeof(T)));
  }
}

#if defined(__x86_64__)
// Not `target_clones`, which Clang refuses on a template.
template <class T, class Op>
[[gnu::target("avx2")]] void combine_with_avx2(T* target, fabric::bytes operands) noexcept {
  combine_plainly<T, Op>(target, operands);
}

template <class T, class Op>
[[gnu::target("avx512f")]] void combine_with_avx512(T* target, fabric::bytes operands) noexcept {
  combine_plainly<T, Op>(target, operands);
}
#endif

template <class T, class Op>
bool combine(T* target, fabric::bytes operands, Op op, bool contended) noexcept {
  if constexpr (std::invocable<Op, T, T>) {
    if (contended) {
      for (std::size_t i = 0; i < operands.size() / sizeof(T); ++i) {
        combine_atomically(target[i], load<T>(operands.data() + i * sizeof(T)), op);
      }
      return true;
    }
#if defined(__x86_64__)
    if constexpr (sizeof(T) >= 4 && Op::code <= reduction_code::max) {
      if (__builtin_cpu_supports("avx2")) {
        (__builtin_cpu_supports("avx512f") ? combine_with_avx512<T, Op>
                                           : combine_with_avx2<T, Op>)(target, operands);
        return true;
      }
    }
#endif
    combine_plainly<T, Op>(target, operands);
  }
  return std::invocable<Op, T, T>;
}

}  // namespace

bool accumulate_into(window_element element, std::uint8_t code, std::byte* target,
                     fabric::bytes operands, bool contended) noexcept {
  return with_type(element, [&]<class T>(T) {
    const auto try_each = [&](auto... op) {
      return ((code == static_cast<std::uint8_t>(op.code) &&
               combine(reinterpret_cast<T*>(target), operands, op, contended)) ||
              ...);
    };
    return try_each(sum, product, min, max, bit_and, bit_or, bit_xor, logical_and, logical_or,
                    replace);
  });
}

bool fetch_from(window_element element, std::uint8_t code, std::byte* target,
                atomic_operands& value) noexcept {
  return code <= static_cast<std::uint8_t>(fetch_kind::compare_swap) &&
         with_type(element, [&]<class T>(T) {
           const T old =
               fetch_and_change(static_cast<fetch_kind>(code), *reinterpret_cast<T*>(target),
                                load<T>(value.data()), load<T>(&value[8]));
           std::memcpy(value.data(), &old, sizeof old);
           return true;
         });
}

}  // namespace cofab::detail
