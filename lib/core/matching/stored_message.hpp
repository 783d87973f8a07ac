#pragma once

#include <cofab/detail/message_op.hpp>
#include <cofab/message.hpp>

namespace cofab::detail {

struct index_entries;

/// A message that is in no caller's buffer. Its payload follows it in the same block.
struct alignas(block_alignment) stored_message : list_link {
  static constexpr std::uint32_t has_payload = ~std::uint32_t{0};

  /// Throws `std::bad_alloc`.
  static stored_message_ptr make(const match_key& key, std::size_t payload_size);

  [[nodiscard]] std::span<std::byte> payload() noexcept {
    return {reinterpret_cast<std::byte*>(this + 1), size};
  }

  /// How many messages it stands for.
  [[nodiscard]] std::size_t count() const noexcept { return unit != 0 ? (size - taken) / unit : 1; }

  match_key key;
  std::size_t size;
  /// If only the envelope is here: the index of its rendezvous.
  std::uint32_t transfer = has_payload;
  /// A bit for each combination of wildcards by which it can be looked up.
  std::uint8_t indexed_by = 0;
  /// If it is a run: the size of each message.
  std::uint16_t unit = 0;
  index_entries* entries = nullptr;
  /// How many bytes of a run have been received.
  std::uint32_t taken = 0;
  /// If it came eagerly: its place among the records from its sender.
  std::uint32_t serial = 0;
};

}  // namespace cofab::detail
