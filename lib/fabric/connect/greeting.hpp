#pragma once

#include "fabric/secret.hpp"
#include "fabric/transport.hpp"

namespace cofab::fabric {

/// Opens every handshake message. Its layout never changes, so any two versions can tell each
/// other apart.
struct preamble {
  std::array<char, 4> magic{'c', 'f', 'a', 'b'};
  std::uint32_t version = protocol_version;
};

/// A handshake is three of these: the dialler's hello, the answer, and the dialler's proof. Each
/// signature covers the one before it, and so the other side's random nonce.
struct greeting {
  preamble opening;
  std::uint32_t from = 0;
  std::uint32_t to = 0;
  std::uint32_t shared_memory = 0;
  /// Not 0 if the sender cannot open a link.
  std::uint32_t refusal = 0;
  /// The sender's `network::memory_domain`.
  std::uint64_t memory_domain = 0;
  /// The number by which the sender will know the communicator of a service's connection.
  std::uint32_t context = 0;
  /// Not 0 if a service asks its client to call again, at the Unix socket that `reason` names.
  std::uint32_t redirection = 0;
  fixed_text<256> reason;
  offer terms;
  signature nonce{};
  signature proof{};

  [[nodiscard]] signature expected_proof(const secret& key,
                                         const signature& previous) const noexcept {
    return key.sign({bytes_of(previous), bytes_of(*this).first(offsetof(greeting, proof))});
  }
};

static_assert(std::has_unique_object_representations_v<greeting>);

}  // namespace cofab::fabric
