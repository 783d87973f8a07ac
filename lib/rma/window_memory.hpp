#pragma once

#include "fabric/posix.hpp"
#include "rma/control_block.hpp"

#include <memory>
#include <optional>

namespace cofab::detail {

/// One rank's part of a window and its control block, as this process has them in its address
/// space.
class window_memory {
 public:
  /// Zeroed memory for `size` bytes of elements. Throws `limit_exceeded`. If it cannot be
  /// `shareable`, it is private.
  window_memory(std::size_t ranks, std::size_t size, bool shareable);

  /// Only the control block is ours.
  window_memory(std::size_t ranks, std::span<std::byte> attached);

  /// Maps what a peer has shared. Throws `limit_exceeded`.
  window_memory(std::size_t ranks, const fabric::unique_fd& shared);

  [[nodiscard]] control_block control() const noexcept { return control_; }
  [[nodiscard]] std::span<std::byte> elements() const noexcept { return elements_; }
  [[nodiscard]] bool attached() const noexcept { return attached_; }
  [[nodiscard]] bool shared() const noexcept { return mapped_.has_value(); }

  /// What peers map. It can be taken once.
  fabric::unique_fd take_descriptor() noexcept { return std::move(descriptor_); }

 private:
  struct unmapper {
    void operator()(std::byte* pages) const noexcept;
    std::size_t size;
  };

  void divide(std::byte* whole, std::size_t ranks, std::size_t size) noexcept;

  std::unique_ptr<std::byte, unmapper> private_{nullptr, unmapper{0}};
  fabric::unique_fd descriptor_;
  std::optional<fabric::mapping> mapped_;
  control_block control_;
  std::span<std::byte> elements_;
  bool attached_ = false;
};

}  // namespace cofab::detail
