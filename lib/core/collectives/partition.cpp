#include "core/collectives/partition.hpp"

#include <fmt/core.h>

#include <limits>
#include <numeric>

namespace cofab::detail {
namespace {

/// Stands for any offset that overflows.
constexpr std::size_t too_far = std::numeric_limits<std::size_t>::max();

}  // namespace

void division::add_up(const element_counts& given) {
  offsets_.reserve(given.counts.size() + 1);
  offsets_.push_back(0);
  for (const std::size_t count : given.counts) {
    const std::size_t start = offsets_.back();
    const bool fits = count <= (too_far - start) / given.element_size;
    offsets_.push_back(fits ? start + count * given.element_size : too_far);
  }
}

std::uint64_t division::digest() const noexcept {
  return offsets_.empty()
             ? even_part_
             : std::accumulate(offsets_.begin(), offsets_.end(), std::uint64_t{0}, mix);
}

partition division::divide_by_counts(collective& call, const char* buffer, std::size_t size) const {
  if (offsets_.size() != call.size() + 1) {
    call.refuse(fmt::format("rank {} gives {} counts for its {}, but there are {} ranks",
                            call.rank(), offsets_.size() - 1, buffer, call.size()));
  }
  if (offsets_.back() == too_far) {
    call.refuse(fmt::format("the counts for the {} of rank {} overflow", buffer, call.rank()));
  }
  call.check_size(buffer, size, offsets_.back());
  partition parts;
  parts.offsets_ = offsets_;
  return parts;
}

}  // namespace cofab::detail
