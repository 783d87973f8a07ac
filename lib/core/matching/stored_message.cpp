#include "core/matching/stored_message.hpp"

#include <fmt/core.h>

#include <limits>
#include <new>

namespace cofab {
namespace detail {

stored_message_ptr stored_message::make(const match_key& key, std::size_t payload_size) {
  if (payload_size > std::numeric_limits<std::size_t>::max() / 4) {
    throw std::bad_alloc();
  }
  void* block = allocate_block(sizeof(stored_message) + payload_size);
  return stored_message_ptr(new (block) stored_message{{}, key, payload_size});
}

void stored_message_deleter::operator()(stored_message* stored) const noexcept {
  free_block(stored, sizeof(stored_message) + stored->size);
}

void throw_size_mismatch(std::size_t bytes, std::size_t element_size) {
  throw error(errc::invalid_argument,
              fmt::format("message::as: {} bytes are no whole number of {}-byte elements", bytes,
                          element_size));
}

void throw_bad_part(std::size_t bytes, std::size_t offset, std::size_t alignment) {
  if (offset % alignment != 0) {
    throw error(
        errc::invalid_argument,
        fmt::format("message::as: offset {} is not aligned to {} bytes", offset, alignment));
  }
  throw error(errc::out_of_range,
              fmt::format("message::as: the part at offset {} goes past the message's {} bytes",
                          offset, bytes));
}

}  // namespace detail

std::span<const std::byte> message::bytes() const& noexcept {
  return storage_ ? storage_->payload() : std::span<std::byte>();
}

}  // namespace cofab
