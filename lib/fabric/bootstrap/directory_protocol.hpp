#pragma once

#include "fabric/secret.hpp"
#include "fabric/wire.hpp"

#include <cstddef>
#include <cstdint>

/// What `cofab run` and its ranks say to each other, one packet per message.
namespace cofab::fabric::directory_protocol {

inline constexpr const char* rank_variable = "COFAB_RANK";
inline constexpr const char* size_variable = "COFAB_SIZE";
inline constexpr const char* address_variable = "COFAB_DIRECTORY";
inline constexpr const char* secret_variable = "COFAB_SECRET";

enum class kind : std::uint32_t {
  // Requests.
  join = 1,
  look_up,
  leave,
  // Answers to `join` and `leave`.
  accepted,
  refused,
  // Answers to `look_up`.
  listening,
  left,
  vanished,
  never_joined,
};

struct packet {
  std::uint32_t version = protocol_version;
  kind what{};
  std::uint32_t rank = 0;
  /// An address, or the reason for a refusal.
  fixed_text<116> text;
  /// Only in `join`.
  signature proof{};

  [[nodiscard]] signature expected_proof(const secret& key) const noexcept {
    return key.sign({bytes_of(*this).first(offsetof(packet, proof))});
  }
};

}  // namespace cofab::fabric::directory_protocol
