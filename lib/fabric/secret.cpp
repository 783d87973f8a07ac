#include "fabric/secret.hpp"

#include <fmt/format.h>
#include <sodium.h>

namespace cofab::fabric {
namespace {

void initialise_sodium() noexcept { [[maybe_unused]] static const int status = sodium_init(); }

}  // namespace

void fill_randomly(std::span<std::byte> buffer) noexcept {
  initialise_sodium();
  randombytes_buf(buffer.data(), buffer.size());
}

bool same_signature(const signature& left, const signature& right) noexcept {
  return crypto_verify_32(left.data(), right.data()) == 0;
}

secret::secret(std::string_view text) : text_(text) { initialise_sodium(); }

std::string secret::generate() {
  return fmt::format("{:02x}", fmt::join(random_value<signature>(), ""));
}

signature secret::sign(std::initializer_list<bytes> parts) const noexcept {
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, reinterpret_cast<const unsigned char*>(text_.data()),
                              text_.size());
  for (const bytes part : parts) {
    crypto_auth_hmacsha256_update(&state, reinterpret_cast<const unsigned char*>(part.data()),
                                  part.size());
  }
  signature result;
  crypto_auth_hmacsha256_final(&state, result.data());
  return result;
}

}  // namespace cofab::fabric
