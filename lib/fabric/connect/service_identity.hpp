#pragma once

#include "fabric/connect/handshake.hpp"

namespace cofab::fabric {

/// In a handshake with a service, and in the communicator that comes of it.
inline constexpr peer_id server_rank = 0;
inline constexpr peer_id client_rank = 1;

/// One side of the connections that hold a service's secret.
class service_identity {
 public:
  service_identity(const link_abilities& links, peer_id rank, const std::string& shared_secret)
      // So that no greeting between the ranks of a job passes, even under the same secret.
      : key_("service " + shared_secret), self_{rank, 2, key_, links} {}
  service_identity(const service_identity&) = delete;
  service_identity& operator=(const service_identity&) = delete;

  [[nodiscard]] const identity& get() const noexcept { return self_; }

 private:
  secret key_;
  identity self_;
};

}  // namespace cofab::fabric
