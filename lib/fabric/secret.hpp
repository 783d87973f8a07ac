#pragma once

#include "fabric/link.hpp"

#include <array>
#include <initializer_list>
#include <string>
#include <string_view>

namespace cofab::fabric {

void fill_randomly(std::span<std::byte> buffer) noexcept;

template <class T>
T random_value() noexcept {
  T value;
  fill_randomly(std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

using signature = std::array<unsigned char, 32>;

/// Compares in constant time.
bool same_signature(const signature& left, const signature& right) noexcept;

/// What the members of a job share, and prove to each other that they hold.
class secret {
 public:
  explicit secret(std::string_view text);

  /// Text for a new secret.
  static std::string generate();

  /// An HMAC of the parts, joined.
  [[nodiscard]] signature sign(std::initializer_list<bytes> parts) const noexcept;

 private:
  std::string text_;
};

}  // namespace cofab::fabric
