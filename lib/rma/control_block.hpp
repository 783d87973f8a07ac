#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace cofab::detail {

/// What one rank tells another of its epochs. Two ranks number the epochs between them from 1, and
/// a signal holds the last number for which it was given.
enum class signal : std::uint8_t {
  posted,     // An exposure has opened,
  withdrawn,  // or was aborted before the origin had completed.
  completed,  // An access epoch has ended well. It is given only after the post.
  abandoned,  // An access epoch was aborted.
};

/// The signals from one rank to another. Odd and even epochs use different cache lines, so that the
/// sender can fetch the next one while nobody is looking at it. A signal then costs one move of a
/// line between the cores, not two.
class signals {
 public:
  std::atomic<std::uint64_t>& word(signal which, std::uint64_t epoch) noexcept {
    const auto index = static_cast<std::size_t>(which);
    return lines_[index / 2 * 2 + epoch % 2].words[index % 2];
  }

 private:
  /// Processors fetch lines in pairs.
  struct alignas(128) line {
    std::array<std::atomic<std::uint64_t>, 2> words;
  };

  std::array<line, 4> lines_;
};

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

  // An `accumulate` under the exclusive lock needs no atomics, unless the owner has an exposure
  // open. Each side sets its word and then reads the other's.

  [[nodiscard]] std::atomic<bool>& exposed() const noexcept { return at<std::atomic<bool>>(128); }

  /// One more than the rank that is using plain arithmetic, or 0.
  [[nodiscard]] std::atomic<int>& sole_user() const noexcept { return at<std::atomic<int>>(132); }

  [[nodiscard]] signals& signals_from(std::size_t rank) const noexcept {
    return at<signals>((1 + rank) * sizeof(signals));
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

  static constexpr std::size_t locks_at(std::size_t ranks) noexcept {
    return (1 + ranks) * sizeof(signals);
  }

  template <class T>
  [[nodiscard]] T& at(std::size_t offset) const noexcept {
    return *reinterpret_cast<T*>(memory_ + offset);
  }

  std::byte* memory_ = nullptr;
  std::size_t ranks_ = 0;
};

}  // namespace cofab::detail
