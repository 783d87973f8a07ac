#pragma once

#include "fabric/link.hpp"
#include "fabric/secret.hpp"

#include <string>
#include <variant>

namespace cofab::fabric {

/// What a connection needs to know of its peer before it can dial.
class address_book {
 public:
  /// Where a rank listens, or why it no longer does.
  using entry = std::variant<std::string, failure>;

  /// The answer comes from the reactor, once that rank has published or is known to be gone.
  virtual void look_up(peer_id peer) noexcept = 0;

  /// What callers must hold, for a peer whose address `look_up` has given. It lives as long as
  /// this.
  [[nodiscard]] virtual const secret& secret_of(peer_id peer) const noexcept = 0;

  /// If false, `look_up` goes on giving the address of a rank that is gone, and a refused call is
  /// the only sign of that.
  [[nodiscard]] virtual bool tracks_departures() const noexcept { return false; }

 protected:
  ~address_book() = default;
};

}  // namespace cofab::fabric
