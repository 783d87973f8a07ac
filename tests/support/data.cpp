#include "support/data.hpp"

#include <cstring>

namespace cofab::test {
namespace {

constexpr std::byte filler{0xa5};
constexpr std::size_t word_size = sizeof(std::uint64_t);

std::uint64_t word_at(std::size_t offset, std::uint64_t seed) {
  const std::uint64_t mixed = (offset + (seed + 1) * 0xff51afd7ed558ccd) * 0x9e3779b97f4a7c15;
  return mixed ^ (mixed >> 32);
}

}  // namespace

buffer pattern(std::size_t size, std::uint64_t seed) {
  buffer bytes(size);
  std::size_t offset = 0;
  for (; offset + word_size <= size; offset += word_size) {
    const std::uint64_t word = word_at(offset, seed);
    std::memcpy(&bytes[offset], &word, word_size);
  }
  if (offset < size) {
    const std::uint64_t word = word_at(offset, seed);
    std::memcpy(&bytes[offset], &word, size - offset);
  }
  return bytes;
}

bool has_pattern(std::span<const std::byte> bytes, std::uint64_t seed) {
  std::size_t offset = 0;
  for (; offset + word_size <= bytes.size(); offset += word_size) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[offset], word_size);
    if (word != word_at(offset, seed)) {
      return false;
    }
  }
  const std::uint64_t last = word_at(offset, seed);
  return offset == bytes.size() || std::memcmp(&bytes[offset], &last, bytes.size() - offset) == 0;
}

buffer blank(std::size_t size) { return buffer(size, filler); }

bool is_blank(std::span<const std::byte> bytes) {
  return bytes.empty() ||
         (bytes[0] == filler && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

}  // namespace cofab::test
