#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>
#include <span>
#include <string>
#include <string_view>

/// Each target plays a faulty or hostile peer against the real code, and aborts on a finding.
namespace cofab::fuzz {

/// A fuzzer's input as a series of decisions. Past its end, all are 0.
class choices {
 public:
  explicit choices(std::span<const std::byte> input) noexcept : rest_(input) {}

  [[nodiscard]] bool empty() const noexcept { return rest_.empty(); }

  std::span<const std::byte> take(std::size_t most) noexcept {
    const auto taken = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <class T>
  T raw() noexcept {
    T value{};
    std::ranges::copy(take(sizeof value), reinterpret_cast<std::byte*>(&value));
    return value;
  }

  /// `limit` is at most 256.
  std::uint32_t below(std::size_t limit) noexcept {
    return static_cast<std::uint32_t>(raw<std::uint8_t>() % limit);
  }

  bool flip() noexcept { return below(2) != 0; }

  /// Any number, but mostly one that is small or next to a power of two.
  std::uint64_t number() noexcept {
    const std::uint64_t small = below(256);
    switch (below(8)) {
      case 0:
        return raw<std::uint64_t>();
      case 1:
        return ~small;
      case 2:
        return (std::uint64_t{1} << small % 64) + small / 64 - 1;
      case 3:
        return small * 8;
      default:
        return small % 8;
    }
  }

  /// Overwrites or adds to a number of 1 to 8 bytes somewhere in `bytes`.
  void damage(std::span<std::byte> bytes) noexcept {
    const std::size_t width = std::size_t{1} << below(4);
    const std::size_t place = raw<std::uint16_t>();
    const bool adds = flip();
    const std::uint64_t value = number();
    if (bytes.size() >= width) {
      std::byte* const field = &bytes[place % (bytes.size() / width) * width];
      std::uint64_t old = 0;
      std::memcpy(&old, field, adds ? width : 0);
      old += value;
      std::memcpy(field, &old, width);
    }
  }

 private:
  std::span<const std::byte> rest_;
};

inline void require(bool holds, const char* promise) noexcept {
  if (!holds) {
    std::fprintf(stderr, "broken promise: %s\n", promise);
    std::abort();
  }
}

/// What inputs have reached, so that a test can tell that a target still gets deep.
using milestones = std::set<std::string, std::less<>>;

void frames(choices input, milestones& reached);
/// Makes a communicator, and makes and uses a window, again and again: each time, another field of
/// one frame is wrong. Returns how often.
std::size_t damage_each_field(milestones& reached);

/// Ends a transfer and announces it again, in the frame that began it. Returns whether it could.
bool reuse_a_transfer_during_its_copy(milestones& reached);

void handshake(choices input, milestones& reached);
void bootstrap(choices input, milestones& reached);

}  // namespace cofab::fuzz
