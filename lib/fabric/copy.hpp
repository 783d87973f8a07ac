#pragma once

#include "fabric/link.hpp"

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

}  // namespace cofab::fabric
