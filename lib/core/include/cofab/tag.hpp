#pragma once

#include <cofab/error.hpp>

#include <compare>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>

namespace cofab {

/// Labels a message. Every 64-bit value is the user's, on every provider.
struct tag {
  constexpr tag() = default;

  /// A negative number throws `invalid_argument`.
  template <std::integral Integer>
  constexpr explicit tag(Integer number) : value(static_cast<std::uint64_t>(number)) {
    if constexpr (std::signed_integral<Integer>) {
      if (number < 0) {
        detail::throw_error(errc::invalid_argument,
                            "a tag cannot be negative; the wildcard is cofab::any_tag");
      }
    }
  }

  template <class Enum>
    requires std::is_enum_v<Enum>
  constexpr explicit tag(Enum name) : tag(static_cast<std::underlying_type_t<Enum>>(name)) {}

  constexpr auto operator<=>(const tag&) const = default;

  template <class Char, class Traits>
  friend auto& operator<<(std::basic_ostream<Char, Traits>& stream, tag label) {
    return stream << label.value;
  }

  std::uint64_t value = 0;
};

inline constexpr tag max_tag{~std::uint64_t{0}};

struct any_source_t {
  explicit any_source_t() = default;
};

struct any_tag_t {
  explicit any_tag_t() = default;
};

struct no_peer_t {
  explicit no_peer_t() = default;
};

inline constexpr any_source_t any_source{};
inline constexpr any_tag_t any_tag{};

/// As a source or destination, makes the operation succeed at once and do nothing.
inline constexpr no_peer_t no_peer{};

/// What a receive got. After a receive from `no_peer`, the source is -1 and there are no bytes.
struct status {
  int source = -1;
  cofab::tag tag;
  std::size_t bytes = 0;

  bool operator==(const status&) const = default;
};

namespace detail {
enum class addressing : unsigned char { rank, any_source, no_peer };
}  // namespace detail

/// Where a send goes: a rank or `no_peer`.
struct destination {
  constexpr destination(int number) noexcept : rank(number) {}
  constexpr destination(no_peer_t) noexcept : mode(detail::addressing::no_peer) {}

  int rank = -1;
  detail::addressing mode = detail::addressing::rank;
};

/// Whom a receive listens to: a rank, `any_source` or `no_peer`.
struct source_filter : destination {
  using destination::destination;
  constexpr source_filter(destination same) noexcept : destination(same) {}
  constexpr source_filter(any_source_t) noexcept : destination(-1) {
    mode = detail::addressing::any_source;
  }
};

/// What a receive listens for: a tag or `any_tag`.
struct tag_filter {
  constexpr tag_filter(tag wanted) noexcept : value(wanted.value) {}
  constexpr tag_filter(any_tag_t) noexcept : any(true) {}

  std::uint64_t value = 0;
  bool any = false;
};

}  // namespace cofab
