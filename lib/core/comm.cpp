#include "core/engine/engine.hpp"

#include <cofab/comm.hpp>

namespace cofab {

detail::comm_handle::comm_handle() noexcept {
  static comm_state nobody;
  state_ = {std::shared_ptr<comm_state>(), &nobody};
}

std::string comm::transport(int peer) const {
  detail::worker* const here = detail::current_worker();
  if (here == nullptr || &here->owner() != state_->home || peer < 0 || peer >= size()) {
    throw error(errc::invalid_argument, "transport needs a rank, and to be called from a task",
                peer);
  }
  return detail::engine::of(*here).describe_link(
      state_->members[static_cast<std::size_t>(peer)].peer, *here);
}

}  // namespace cofab
