#pragma once

#include "core/collectives/collective.hpp"

namespace cofab::detail {

/// Divides a buffer into numbered parts without gaps, usually one for each rank.
class partition {
 public:
  /// Every part is empty.
  partition() = default;

  /// Parts of `part` bytes, as far as `total` reaches.
  static partition even(std::size_t part, std::size_t total) noexcept { return {0, part, total}; }

  /// All is `owner`'s.
  static partition whole(std::size_t owner, std::size_t total) noexcept {
    return {owner, total, total};
  }

  [[nodiscard]] std::size_t offset(std::size_t index) const noexcept {
    if (!offsets_.empty()) {
      return offsets_[index];
    }
    return index <= first_ ? 0 : std::min((index - first_) * part_, total_);
  }

  [[nodiscard]] std::size_t size(std::size_t index) const noexcept {
    return offset(index + 1) - offset(index);
  }

  template <class Byte>
  [[nodiscard]] std::span<Byte> of(std::span<Byte> all, rank_range parts) const noexcept {
    return all.subspan(offset(parts.first), offset(parts.end) - offset(parts.first));
  }

  template <class Byte>
  [[nodiscard]] std::span<Byte> of(std::span<Byte> all, std::size_t index) const noexcept {
    return of(all, {index, index + 1});
  }

 private:
  friend class division;

  partition(std::size_t first, std::size_t part, std::size_t total) noexcept
      : first_(first), part_(part), total_(total) {}

  std::size_t first_ = 0;
  std::size_t part_ = 0;
  std::size_t total_ = 0;
  std::span<const std::size_t> offsets_;
};

/// How a caller says that its buffer is divided among the ranks: by counts, or else evenly.
class division {
 public:
  division(const std::optional<element_counts>& counts, std::size_t even_part)
      : even_part_(even_part) {
    if (counts) {
      add_up(*counts);
    }
  }

  [[nodiscard]] bool counted() const noexcept { return !offsets_.empty(); }

  /// The size of an even part, or a hash of the counts.
  [[nodiscard]] std::uint64_t digest() const noexcept;

  /// Checks that it fits a buffer of `size` bytes. The result refers to this object.
  partition divide(collective& call, const char* buffer, std::size_t size) const {
    if (counted()) {
      return divide_by_counts(call, buffer, size);
    }
    call.check_size(buffer, size, even_part_ * call.size());
    return partition::even(even_part_, size);
  }

 private:
  void add_up(const element_counts& given);
  partition divide_by_counts(collective& call, const char* buffer, std::size_t size) const;

  std::size_t even_part_;
  std::vector<std::size_t> offsets_;
};

}  // namespace cofab::detail
