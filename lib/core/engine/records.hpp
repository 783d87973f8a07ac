#pragma once

#include "fabric/link.hpp"

#include <cstdint>
#include <cstring>

/// A frame is a run of records, each a header and then a payload, with no padding.
namespace cofab::detail {

enum class record_kind : std::uint8_t {
  eager = 1,    // A whole message.
  eager_begin,  // Its total size in 8 bytes, then its first part.
  eager_more,   // The next part. No other message comes between.
  data,         // The next part of a rendezvous, whose index stands in place of the context.

  // The payload of the rest is a `control`.
  envelope,         // A message of `length` waits; `region.address` if it can be claimed.
  withdraw,         // It never will be sent.
  clear_to_stream,  // A receive has matched it. Send `length` bytes as data records,
  clear_to_write,   // or write them to `region`,
  clear_to_copy,    // or, as it is claimed already, help to copy them to `region.address`.
  sent,             // All of it is in the receiver's buffer.
  taken,            // The same, said by a receiver that copied the last piece.
  credit,           // `length` more may be sent eagerly.
  abandon,   // The collective in context and tag has failed: `length` is the error, `id.index` the
             // culprit.
  doom,      // The same, for that collective and all later ones.
  farewell,  // Nothing follows but the data of messages that have been announced.
};

inline constexpr record_kind first_extension_record{64};

/// From here on, a record is a run of whole messages, and its kind gives their size.
inline constexpr record_kind first_run_record{128};

constexpr record_kind run_kind(std::size_t unit) noexcept {
  return static_cast<record_kind>(static_cast<std::size_t>(first_run_record) + unit - 1);
}

constexpr std::uint32_t unit_of(record_kind run) noexcept {
  return static_cast<std::uint32_t>(run) - static_cast<std::uint32_t>(first_run_record) + 1;
}

struct record_header {
  static constexpr record_header make(record_kind kind, std::size_t length,
                                      std::uint32_t context = 0, std::uint64_t tag = 0) noexcept {
    return {static_cast<std::uint8_t>(kind) | length << 8 | std::uint64_t{context} << 32, tag};
  }

  [[nodiscard]] record_kind kind() const noexcept {
    return static_cast<record_kind>(packed & 0xff);
  }
  [[nodiscard]] std::size_t length() const noexcept { return (packed >> 8) & 0xffffff; }
  [[nodiscard]] std::uint32_t context() const noexcept {
    return static_cast<std::uint32_t>(packed >> 32);
  }

  std::uint64_t packed;
  std::uint64_t tag;
};

/// The start of an `eager_begin` record.
struct eager_opening {
  record_header header;
  std::uint64_t total_size;
};

/// An eager message that does not fit a frame travels in parts of this size.
inline std::size_t part_size(const fabric::link& link) noexcept {
  return link.limits.frame - sizeof(eager_opening);
}

inline std::size_t parts_of(std::size_t size, const fabric::link& link) noexcept {
  return (size + part_size(link) - 1) / part_size(link);
}

struct control {
  fabric::transfer_id id{};
  std::uint64_t length = 0;
  fabric::remote_region region{};
};

struct control_record {
  control_record(record_kind kind, control content, std::uint32_t context = 0,
                 std::uint64_t tag = 0) noexcept
      : header(record_header::make(kind, sizeof(control), context, tag)), body(content) {}

  record_header header;
  control body;
};

template <class T>
T read_from(fabric::bytes source) noexcept {
  T value;
  std::memcpy(&value, source.data(), sizeof value);
  return value;
}

/// Calls `visit(header, payload)` while it returns true. Returns whether the whole frame was valid.
template <class Visitor>
[[gnu::always_inline]] inline bool for_each_record(fabric::bytes frame, Visitor visit) {
  while (frame.size() >= sizeof(record_header)) {
    const auto header = read_from<record_header>(frame);
    frame = frame.subspan(sizeof header);
    if (header.length() > frame.size() || !visit(header, frame.first(header.length())))
        [[unlikely]] {
      return false;
    }
    frame = frame.subspan(header.length());
  }
  return frame.empty();
}

/// What an eager message, or a whole run, counts against its sender's credit.
constexpr std::size_t credit_cost(std::size_t payload_size) noexcept { return payload_size + 64; }

constexpr std::ptrdiff_t credit_for(std::size_t payload_size) noexcept {
  return static_cast<std::ptrdiff_t>(credit_cost(payload_size));
}

}  // namespace cofab::detail
