#pragma once

#include "support/checks.hpp"

#include <algorithm>
#include <cstdlib>
#include <list>
#include <mutex>

namespace cofab::test {

using word = std::int64_t;
using words = std::vector<word>;

/// Enough words to go by RMA where there is any.
inline constexpr std::size_t many = 40'003;

inline bool windows_are_attached() { return std::getenv("COFAB_TEST_ATTACH") != nullptr; }

/// Whether ranks reach each other's windows without the target's help.
inline bool windows_are_mapped() {
  return !windows_are_attached() && expected_transport() == "shared memory";
}

/// Allocated, or in one variant attached to memory that stays for good.
inline task<window<word>> make_window(const comm& ranks, std::size_t count) {
  if (!windows_are_attached()) {
    return window<word>::allocate(ranks, count);
  }
  static std::mutex guard;
  static std::list<words> backings;
  const std::lock_guard lock(guard);
  return window<word>::attach(ranks, backings.emplace_back(count));
}

inline words stamped(std::size_t count, word stamp) {
  words values(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = stamp * 1'000'003 + static_cast<word>(i);
  }
  return values;
}

inline bool is_stamped(std::span<const word> values, word stamp) {
  return std::ranges::equal(values, stamped(values.size(), stamp));
}

inline bool all_are(std::span<const word> values, word expected) {
  return std::ranges::count(values, expected) == std::ssize(values);
}

/// Both ranks call this. It checks that an exchange on the window still works.
inline task<> check_window(const window<word>& win, int peer) {
  auto exposure = co_await win.post({peer});
  auto access = co_await win.start({peer});
  co_await access.put(peer, 0, 1000 + peer);
  co_await access.complete();
  co_await exposure.wait();
  CHECK(win.local()[0] == 1001 - peer);
}

/// Runs `body` with the last rank on libfabric and the others on shared memory among themselves.
inline void with_mixed_paths(int ranks, const std::function<task<>(comm)>& body) {
  runtime member({.shared_memory = options{}.shared_memory && this_rank() != ranks - 1});
  member.block_on(body(member.world()));
  member.block_on(member.world().barrier());
}

}  // namespace cofab::test
