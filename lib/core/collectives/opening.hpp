#pragma once

#include <cofab/tag.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>

namespace cofab::detail {

constexpr destination only_if(bool wanted, std::size_t rank) noexcept {
  return wanted ? destination(static_cast<int>(rank)) : no_peer;
}

struct rank_range {
  [[nodiscard]] bool contains(std::size_t rank) const noexcept {
    return rank >= first && rank < end;
  }

  std::size_t first;
  std::size_t end;
};

/// One step of an `opening`.
struct meeting {
  enum class role : unsigned char {
    swap,     // Each tells the other of the ranks that it has heard from.
    ask,      // A guest tells its host of itself, and hears the outcome.
    take_in,  // The host's side of that: its first step,
    answer,   // and its last.
  };

  [[nodiscard]] bool sends() const noexcept { return part != role::take_in; }
  [[nodiscard]] bool receives() const noexcept { return part != role::answer; }
  [[nodiscard]] destination to() const noexcept { return only_if(sends(), partner); }
  [[nodiscard]] destination from() const noexcept { return only_if(receives(), partner); }

  role part;
  std::size_t partner;
  /// The ranks for which each side speaks.
  rank_range ours;
  rank_range theirs;
};

/// The steps with which every collective begins, and after which each rank has heard from all.
/// They depend on no argument, so ranks that disagree still meet and notice.
///
/// It is recursive doubling among a power of two of seats. Each rank that is left over is the guest
/// of the rank before it. So a rank always speaks for a run of neighbours, which keeps rank order.
class opening {
 public:
  opening(std::size_t rank, std::size_t size) noexcept
      : rank_(rank),
        size_(size),
        rounds_(static_cast<std::size_t>(std::countr_zero(std::bit_floor(size)))),
        guests_(size - std::bit_floor(size)),
        seat_(seat_of(rank)) {}

  [[nodiscard]] std::size_t steps() const noexcept {
    if (!shares_seat()) {
      return rounds_;
    }
    return is_guest() ? 1 : rounds_ + 2;
  }

  meeting operator[](std::size_t step) const noexcept {
    using enum meeting::role;
    if (shares_seat()) {
      const rank_range self{rank_, rank_ + 1};
      const rank_range guest{rank_ + 1, rank_ + 2};
      if (is_guest()) {
        return {ask, rank_ - 1, self, {0, size_}};
      }
      if (step == 0) {
        return {take_in, guest.first, self, guest};
      }
      if (--step == rounds_) {
        return {answer, guest.first, {0, size_}, guest};
      }
    }
    const std::size_t width = std::size_t{1} << step;
    return {swap, holder_of(seat_ ^ width), block(seat_, width), block(seat_ ^ width, width)};
  }

  /// The partner through which something for `rank` gets there. It is ourselves if it has arrived.
  [[nodiscard]] std::size_t towards(std::size_t rank) const noexcept {
    const std::size_t apart = seat_of(rank) ^ seat_;
    if (apart == 0) {
      return rank;
    }
    return is_guest() ? rank_ - 1 : holder_of(seat_ ^ (apart & -apart));
  }

 private:
  [[nodiscard]] bool shares_seat() const noexcept { return seat_ < guests_; }
  [[nodiscard]] bool is_guest() const noexcept { return shares_seat() && rank_ % 2 == 1; }

  [[nodiscard]] std::size_t seat_of(std::size_t rank) const noexcept {
    return rank < 2 * guests_ ? rank / 2 : rank - guests_;
  }

  [[nodiscard]] std::size_t holder_of(std::size_t seat) const noexcept {
    return seat + std::min(seat, guests_);
  }

  [[nodiscard]] rank_range block(std::size_t seat, std::size_t width) const noexcept {
    return {holder_of(seat & -width), holder_of((seat & -width) + width)};
  }

  std::size_t rank_;
  std::size_t size_;
  std::size_t rounds_;
  std::size_t guests_;
  std::size_t seat_;
};

}  // namespace cofab::detail
