#include <cofab/layout.hpp>

#include <algorithm>
#include <limits>

namespace cofab {
namespace {

constexpr std::size_t too_large = std::numeric_limits<std::size_t>::max();

std::size_t add(std::size_t left, std::size_t right) noexcept {
  return __builtin_add_overflow(left, right, &left) ? too_large : left;
}

std::size_t multiply(std::size_t left, std::size_t right) noexcept {
  return __builtin_mul_overflow(left, right, &left) ? too_large : left;
}

}  // namespace

layout layout::strided(std::size_t offset, std::size_t count, std::size_t stride,
                       std::size_t length) noexcept {
  layout made;
  made.first_ = offset;
  made.count_ = count;
  made.stride_ = stride;
  made.length_ = length;
  made.extent_ = count == 0 ? 0 : add(add(offset, multiply(count - 1, stride)), length);
  return made;
}

layout layout::listed(std::vector<std::size_t> offsets, std::size_t length) {
  layout made;
  made.count_ = offsets.size();
  made.length_ = length;
  made.extent_ = offsets.empty() ? 0 : add(std::ranges::max(offsets), length);
  made.offsets_ = std::make_shared<const std::vector<std::size_t>>(std::move(offsets));
  return made;
}

std::size_t layout::size() const noexcept { return multiply(count_, length_); }

}  // namespace cofab
