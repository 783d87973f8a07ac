#include "fabric/connect/service_door.hpp"

namespace cofab::fabric {

service_door::service_door(const link_abilities& links, reactor& events, order wanted,
                           std::chrono::nanoseconds patience,
                           std::function<void(handshake&)> on_established)
    : self_(links, server_rank, wanted.shared_secret),
      admit_(std::move(wanted.admit)),
      on_established_(std::move(on_established)),
      patience_(patience),
      entrance_(self_.get(), events, std::bind_front(&service_door::on_greeted, this)),
      address_(entrance_.open_to_network(wanted.address, patience)) {}

service_door::~service_door() {
  for (const applicant& each : applicants_) {
    each.attempt->say_goodbye();
  }
}

void service_door::on_greeted(std::unique_ptr<handshake> attempt) try {
  if (attempt->could_share_memory()) {
    attempt->redirect(entrance_.socket_name());
    return;
  }
  if (!make_room()) {
    return;  // It calls again.
  }
  admission place = admit_();
  if (attempt->answer(place.terms) != handshake::outcome::pending) {
    return;
  }
  const auto client = applicants_.insert(
      applicants_.end(), {std::move(attempt), std::move(place), std::chrono::steady_clock::now()});
  client->attempt->side_channel().on_ready([this, client] { hear(client); });
} catch (const error& cause) {
  attempt->refuse_and_tell(cause);
}

// An applicant may take seconds to load libfabric. But whoever has overheard a hello can repeat it,
// and never gets further than this.
bool service_door::make_room() {
  if (applicants_.size() < reception::most_callers()) {
    return true;
  }
  const bool overdue = std::chrono::steady_clock::now() - applicants_.front().since > patience_;
  if (overdue) {
    applicants_.pop_front();
  }
  return overdue;
}

void service_door::hear(std::list<applicant>::iterator client) {
  const handshake::outcome outcome = client->attempt->advance();
  if (outcome == handshake::outcome::pending) {
    return;
  }
  if (outcome == handshake::outcome::established) {
    on_established_(*client->attempt);
    client->place.on_open(client->attempt->their_context());
  }
  applicants_.erase(client);
}

}  // namespace cofab::fabric
