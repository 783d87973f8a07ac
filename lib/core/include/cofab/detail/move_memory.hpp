#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace cofab::detail {

/// `memmove`, in pieces. For more than fits the second-level cache, glibc picks a slower loop.
inline void move_memory(void* to, const void* from, std::size_t size) noexcept {
  constexpr std::size_t piece = 256 << 10;
  std::size_t done = 0;
  // Unless the target begins inside the source, no piece overwrites a later one.
  if (size > piece &&
      reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from) >= size)
      [[unlikely]] {
    for (; size - done > piece; done += piece) {
      std::memmove(static_cast<std::byte*>(to) + done, static_cast<const std::byte*>(from) + done,
                   piece);
    }
  }
  std::memmove(static_cast<std::byte*>(to) + done, static_cast<const std::byte*>(from) + done,
               size - done);
}

}  // namespace cofab::detail
