// The table of peers.

#include "core/engine/engine.hpp"

namespace cofab::detail {

peer& engine::peer_at(peer_id id) {
  if (!peers_[id]) {
    peers_[id] = std::make_unique<peer>(id, open_runs_[id], window_);
    tell_newcomer(*peers_[id]);
  }
  return *peers_[id];
}

void engine::renew_peer(peer_id id, std::size_t window) {
  if (id == peers_.size()) {
    peers_.emplace_back();
    open_runs_.emplace_back();
  }
  if (quick_.sending != open_runs_.data()) {
    quick_.sending = open_runs_.data();
    for (const auto& each : peers_) {
      if (each) {
        each->out.find_run_at(open_runs_[each->id]);
      }
    }
  }
  if (peers_[id]) {
    retire_counts(*peers_[id]);
  }
  peers_[id] = std::make_unique<peer>(id, open_runs_[id], window);
}

peer& engine::contact(peer_id id) noexcept {
  if (!peers_[id]) {
    if (peer& added = peer_at(id); leaving_) {
      added.gone = {errc::peer_closed, "was not reached before this rank left"};
    } else {
      network_.connect(id);
    }
  }
  return *peers_[id];
}

void engine::on_up(peer_id id, fabric::link& opened) noexcept {
  peer& other = peer_at(id);
  other.out.open(opened);
  other.has_been_up = true;
  serve_soon(other);
}

}  // namespace cofab::detail
