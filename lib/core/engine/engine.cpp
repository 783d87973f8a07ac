#include "core/engine/engine.hpp"

#include <algorithm>

namespace cofab::detail {
namespace {

/// Shares out the unexpected payload that a rank is willing to hold.
std::size_t credit_window(std::size_t job_size) {
  return std::clamp<std::size_t>((std::size_t{16} << 20) / job_size, 160 << 10, 1 << 20);
}

}  // namespace

engine::engine(fabric::network& network)
    : network_(network), peers_(network.size()), window_(credit_window(network.size())) {
  network_.attach(*this);
}

peer& engine::peer_at(peer_id id) {
  if (!peers_[id]) {
    peers_[id] = std::make_unique<peer>(id, window_);
  }
  return *peers_[id];
}

peer& engine::contact(peer_id id) noexcept {
  if (!peers_[id]) {
    peer_at(id);
    network_.connect(id);
  }
  return *peers_[id];
}

void engine::on_up(peer_id id, fabric::link& opened) noexcept {
  peer& other = peer_at(id);
  other.out.open(opened);
  serve_soon(other);
}

std::uint32_t engine::new_context() {
  if (last_context_ + 2 >= match_key::any_tag_bit) {
    throw_error(errc::limit_exceeded, "this process has made 2^30 communicators");
  }
  return last_context_ += 2;
}

std::string engine::describe_link(peer_id to) const {
  const fabric::link* link = peers_[to] ? peers_[to]->out.link() : nullptr;
  return link != nullptr ? link->description() : std::string();
}

void engine::leave(worker& here) noexcept {
  flush(here);
  leaving_ = true;
  network_.leave();
}

void engine::flush(worker& here) noexcept {
  here_ = &here;
  serve_peers();
}

bool engine::poll(worker& here, bool waiting) noexcept {
  here_ = &here;
  const bool news = network_.poll(waiting);
  return (has_follow_up_ && follow_up()) || news;
}

bool engine::check_events(worker& here) noexcept {
  here_ = &here;
  const bool news = network_.check_events();
  return serve_peers() || news;
}

duration engine::arm(worker& here, duration idle) noexcept {
  here_ = &here;
  const duration limit = network_.arm(idle);
  // Room that a peer made before we armed will not wake us.
  return follow_up() ? duration::zero() : limit;
}

bool engine::follow_up() noexcept {
  bool progressed = serve_peers();
  if (!copies_.empty()) {
    copy_next_piece();
    serve_peers();
    progressed = true;
  } else if (recheck_wildcards_) {
    // Not while messages are moving: one that we sent to ourselves may be about to match.
    if (!progressed) {
      fail_hopeless_wildcards();
    }
    progressed = true;
  }
  has_follow_up_ = !to_serve_.empty() || !copies_.empty() || recheck_wildcards_;
  return progressed;
}

bool engine::serve_peers() noexcept {
  bool progressed = false;
  std::erase_if(to_serve_, [&](peer* other) {
    const bool reachable = other->out.link() != nullptr && !leaving_;
    progressed |= reachable && serve(*other);
    other->needs_service = reachable && (other->has_output() || !other->departing.empty());
    return !other->needs_service;
  });
  return progressed;
}

}  // namespace cofab::detail
