#pragma once

#include "fabric/connect/entrance.hpp"
#include "fabric/connect/service_identity.hpp"

namespace cofab::fabric {

/// Where a service's clients call. It sends those on this host on to its Unix socket.
class service_door {
 public:
  /// The place that the layer above has made for a client. It is dropped if the handshake fails.
  struct admission {
    local_terms terms;
    /// Given the client's context.
    std::function<void(std::uint32_t)> on_open;
  };

  struct order {
    ip_address address;
    std::string shared_secret;
    /// Called for a client that has shown the secret. It throws `error` to refuse.
    std::function<admission()> admit;
  };

  service_door(const link_abilities& links, reactor& events, order wanted,
               std::chrono::nanoseconds patience, std::function<void(handshake&)> on_established);
  ~service_door();
  service_door(const service_door&) = delete;
  service_door& operator=(const service_door&) = delete;

  /// With the port that it got.
  [[nodiscard]] const ip_address& address() const noexcept { return address_; }

 private:
  /// A client that has had our answer.
  struct applicant {
    std::unique_ptr<handshake> attempt;
    admission place;
    std::chrono::steady_clock::time_point since;
  };

  void on_greeted(std::unique_ptr<handshake> attempt);
  bool make_room();
  void hear(std::list<applicant>::iterator client);

  service_identity self_;
  std::function<admission()> admit_;
  std::function<void(handshake&)> on_established_;
  std::chrono::nanoseconds patience_;
  std::list<applicant> applicants_;
  entrance entrance_;
  ip_address address_;
};

}  // namespace cofab::fabric
