#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace cofab::detail {

/// What one rank tells another of its epochs. Two ranks number the epochs between them from 1, and
/// each signal holds the last number for which it was given.
enum class signal : std::uint8_t {
  posted,     // An exposure has opened,
  withdrawn,  // or was aborted before the origin had completed.
  completed,  // An access epoch has ended well. It is given only after the post.
  abandoned,  // An access epoch was aborted.
};

using signals = std::array<std::atomic<std::uint64_t>, 4>;

/// The words by which ranks synchronise on one rank's part of a window. They lie in front of its
/// elements, and start as zeros.
class control_block {
 public:
  control_block() = default;
  control_block(std::byte* memory, std::size_t ranks) noexcept : memory_(memory), ranks_(ranks) {}

  static constexpr std::size_t size_for(std::size_t ranks) noexcept {
    return (locks_at(ranks) + (1 + ranks) * sizeof(std::uint64_t) + page - 1) / page * page;
  }

  /// Whether the owner must be woken for a signal.
  [[nodiscard]] std::atomic<bool>& asleep() const noexcept { return at<std::atomic<bool>>(0); }

  /// The signals to and from a rank that is no lower than the owner. Both directions share a cache
  /// line, so that an answer travels in the line that the question came in.
  [[nodiscard]] std::array<signals, 2>& line_for(std::size_t rank) const noexcept {
    return at<std::array<signals, 2>>((1 + rank) * apart);
  }

  [[nodiscard]] std::atomic<std::uint64_t>& last_ticket() const noexcept {
    return at<std::atomic<std::uint64_t>>(locks_at(ranks_));
  }

  /// Each rank's request for the lock.
  [[nodiscard]] std::span<std::atomic<std::uint64_t>> lock_slots() const noexcept {
    return {&last_ticket() + 1, ranks_};
  }

 private:
  static constexpr std::size_t page = 4096;
  /// Processors fetch lines in pairs.
  static constexpr std::size_t apart = 128;

  static constexpr std::size_t locks_at(std::size_t ranks) noexcept { return (1 + ranks) * apart; }

  template <class T>
  [[nodiscard]] T& at(std::size_t offset) const noexcept {
    return *reinterpret_cast<T*>(memory_ + offset);
  }

  std::byte* memory_ = nullptr;
  std::size_t ranks_ = 0;
};

}  // namespace cofab::detail
