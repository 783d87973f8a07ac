#pragma once

#include <cstddef>

namespace kv {

/// The most that a buffer keeps between uses, so that a big request leaves no lasting cost.
inline constexpr std::size_t idle_buffer_bytes = 128 * 1024;

/// Empties a string or vector for its next use.
template <class Buffer>
void recycle(Buffer& buffer) {
  buffer.clear();
  if (buffer.capacity() * sizeof(typename Buffer::value_type) > idle_buffer_bytes) {
    buffer.shrink_to_fit();
  }
}

}  // namespace kv
