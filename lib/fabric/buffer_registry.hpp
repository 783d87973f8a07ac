#pragma once

#include "fabric/link.hpp"

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

namespace cofab::fabric {

/// The buffers whose registrations a transport may keep. Any thread may use it, so adding and
/// removing one never waits for the engine.
class buffer_registry {
 public:
  struct entry {
    /// Never reused, unlike an address.
    std::uint64_t id;
    bytes memory;
  };

  /// `memory` is not empty. Throws `invalid_argument` if it overlaps another.
  void add(bytes memory);
  void remove(bytes memory) noexcept;

  /// The buffer that holds all of `part`.
  [[nodiscard]] std::optional<entry> find(bytes part) const;

  /// Changes with each `remove`.
  [[nodiscard]] std::uint64_t removals() const noexcept {
    return removals_.load(std::memory_order_acquire);
  }

 private:
  /// The first that ends after `address`.
  [[nodiscard]] const entry* next_from(const std::byte* address) const noexcept;

  mutable std::mutex mutex_;
  std::map<const std::byte*, entry> by_end_;
  std::uint64_t additions_ = 0;
  std::atomic<std::uint64_t> removals_ = 0;
};

}  // namespace cofab::fabric
