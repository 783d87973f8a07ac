#pragma once

#include <cofab/sleep.hpp>

#include <random>

namespace cofab::detail::sim {

/// The source of every choice. The standard fixes its engine but not its distributions, so it uses
/// none of those, and a seed means the same everywhere.
class chance {
 public:
  explicit chance(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t below(std::uint64_t end) noexcept { return engine_() % end; }
  bool one_in(std::uint64_t cases) noexcept { return below(cases) == 0; }

  template <class T>
  T one_of(std::initializer_list<T> choices) noexcept {
    return choices.begin()[below(choices.size())];
  }

  duration up_to(duration longest) noexcept {
    return duration(below(static_cast<std::uint64_t>(longest.count()) + 1));
  }

  /// From `usual` to twice that, and now and then far longer.
  duration around(duration usual) noexcept {
    return usual + up_to(one_in(32) ? 50 * usual : usual);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace cofab::detail::sim
