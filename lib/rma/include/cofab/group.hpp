#pragma once

#include <cofab/tag.hpp>

#include <array>
#include <memory>
#include <span>
#include <vector>

namespace cofab {

/// A set of ranks, in rising order. Duplicates merge, and `no_peer` is left out. Copies are cheap.
class group {
 public:
  group() = default;
  group(std::span<const int> ranks);
  group(const std::vector<int>& ranks) : group(std::span(ranks)) {}

  // Variadic, because GCC 12 rejects an initializer_list inside co_await.
  template <std::convertible_to<destination>... Ranks>
  group(Ranks... ranks) {
    (add(ranks), ...);
  }

  [[nodiscard]] const int* begin() const noexcept { return many_ ? many_->data() : few_.data(); }
  [[nodiscard]] const int* end() const noexcept { return begin() + size_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] bool contains(int rank) const noexcept;

  group(const group&) = default;
  group& operator=(const group&) = default;

 private:
  void add(destination member);

  std::size_t size_ = 0;
  std::array<int, 6> few_{};
  std::shared_ptr<const std::vector<int>> many_;
};

}  // namespace cofab
