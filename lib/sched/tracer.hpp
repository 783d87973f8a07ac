#pragma once

#include <cofab/detail/worker.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <source_location>
#include <string_view>

namespace cofab::detail {

/// Something for the timeline. Its text lives as long as the program.
struct trace_event {
  enum class shape : unsigned char {
    // What a worker does. These nest.
    enter,
    leave,
    // What lasts while workers do other things. Its two ends have the same category, name and id.
    begin,
    end,
    // The ends of a message's arrow, which have the same id.
    departure,
    arrival,
  };

  shape what;
  std::string_view category{};
  std::string_view name{};
  std::uint64_t id = 0;
  std::source_location where{};
  int peer = -1;
  std::optional<std::uint64_t> tag{};
  std::optional<std::size_t> bytes{};
  /// The `errc` with which it ended, or 0.
  unsigned char failure = 0;
  /// When it happened, by the driver's clock, unless that is now.
  std::optional<std::chrono::nanoseconds> time{};
};

/// An id for a span that lasts while `object` does.
inline std::uint64_t trace_id(const void* object) noexcept {
  return reinterpret_cast<std::uintptr_t>(object);
}

/// Where the timeline goes. Several workers may call it at once.
class tracer {
 public:
  virtual void record(const worker& here, const trace_event& event) noexcept = 0;

  /// The process is about to sleep, perhaps until it is killed.
  virtual void flush(const worker& here) noexcept = 0;

 protected:
  ~tracer() = default;
};

}  // namespace cofab::detail
