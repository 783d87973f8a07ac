#pragma once

#include <cofab/tag.hpp>

#include <cstdint>

/// The server sends its catalogue, and both sides make a window. Then the client sends lists of
/// orders, and gets one notification for each list.
namespace pages {

using word = std::uint64_t;

inline constexpr cofab::tag catalogue_tag{1};
inline constexpr cofab::tag orders_tag{2};
inline constexpr cofab::tag delivery_tag{3};

struct catalogue {
  std::uint64_t pages = 0;
  std::uint64_t words_per_page = 0;
};

/// Which of the server's pages to write, and to which page of the client's window.
struct order {
  std::uint32_t page;
  std::uint32_t slot;
};

/// What the server's store holds at `index`, so that a client can check it.
constexpr word content_at(std::uint64_t index) noexcept { return (index + 1) * 0x9e3779b97f4a7c15; }

}  // namespace pages
