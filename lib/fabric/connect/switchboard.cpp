#include "fabric/connect/switchboard.hpp"

#include "fabric/phrases.hpp"

#include <algorithm>

namespace cofab::fabric {

switchboard::switchboard(reactor& events, link_events& listener, link_abilities links,
                         std::chrono::nanoseconds patience)
    : links_(std::move(links)), events_(events), listener_(listener), patience_(patience) {}

const service_door& switchboard::open(service_door::order wanted) {
  // Our provider connects to the client's, and nothing tells it if a firewall is in the way.
  return doors_.emplace_back(
      links_, events_, std::move(wanted), patience_,
      [this](handshake& done) { begin_session(done).expect_link_within(patience_); });
}

void switchboard::close(const service_door& door) noexcept {
  doors_.remove_if([&](const service_door& each) { return &each == &door; });
}

void switchboard::call(std::vector<ip_address> addresses, std::string shared_secret,
                       local_terms terms) {
  lines_[terms.peer].calling.emplace(
      links_, events_,
      service_call::order{std::move(addresses), std::move(shared_secret), terms, patience_},
      [this](handshake& done) { begin_session(done); },
      [this, peer = terms.peer](failure why) { listener_.on_down(peer, std::move(why)); });
}

session& switchboard::begin_session(handshake& done) {
  line& ours = lines_[done.own_terms().peer];
  ours.context = done.their_context();
  ours.open.emplace(
      events_, listener_, done,
      session::wording{"has closed the connection", "ended without closing the connection"});
  ours.open->start();
  return *ours.open;
}

bool switchboard::hang_up(peer_id peer) noexcept {
  const auto found = lines_.find(peer);
  if (found == lines_.end()) {
    return true;
  }
  if (auto& open = found->second.open; open && !open->has_ended()) {
    open->hang_up();
    return false;
  }
  lines_.erase(found);
  return true;
}

void switchboard::drop(peer_id peer, failure why) noexcept {
  if (const auto found = lines_.find(peer); found != lines_.end() && found->second.open) {
    found->second.open->abort(std::move(why));
  }
}

void switchboard::leave() noexcept {
  doors_.clear();
  for (auto& [peer, each] : lines_) {
    if (each.open) {
      each.open->say_goodbye();
    } else {
      each.calling.reset();
      listener_.on_down(peer, {errc::peer_closed, phrases::was_not_reached});
    }
  }
}

bool switchboard::has_left() const noexcept {
  return std::ranges::all_of(lines_, [](const auto& entry) {
    return !entry.second.open || entry.second.open->safe_to_close();
  });
}

}  // namespace cofab::fabric
