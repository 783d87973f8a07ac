#pragma once

#include "fabric/link.hpp"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstring>

namespace cofab::fabric {

/// `memcpy` that allows null with no bytes, and spares the smallest sizes the call.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, bytes from) noexcept {
  const std::size_t size = from.size();
  if (size - 8 <= 8) {
    std::memcpy(to, from.data(), 8);
    std::memcpy(to + size - 8, from.data() + size - 8, 8);
  } else if (size - 4 <= 4) {
    std::memcpy(to, from.data(), 4);
    std::memcpy(to + size - 4, from.data() + size - 4, 4);
  } else if (size != 0) {
    std::memcpy(to, from.data(), size);
  }
}

/// Copies to memory without going through the caches, where the processor can. Later stores are not
/// seen before these.
inline void copy_past_cache(std::byte* to, bytes from) noexcept {
#if defined(__x86_64__)
  constexpr std::size_t line = 64;
  const std::size_t first = std::min(-reinterpret_cast<std::uintptr_t>(to) % line, from.size());
  const std::size_t last = first + (from.size() - first) / line * line;
  copy_bytes(to, from.first(first));
  copy_bytes(to + last, from.subspan(last));
  for (std::size_t i = first; i < last; i += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + i),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from.data() + i)));
  }
  _mm_sfence();
#else
  copy_bytes(to, from);
#endif
}

}  // namespace cofab::fabric
