#include "rma/window_service.hpp"

#include <algorithm>

namespace cofab::detail {

window_state::window_state(window_service& service, std::shared_ptr<window_memory> memory,
                           std::size_t ranks, window_card ours)
    : service_(service), memory_(std::move(memory)), card_(ours), routes_(ranks) {
  // A provider cannot stop a transfer that has begun, so only memory that we can keep is exposed.
  if (!memory_->attached() && memory_->elements().size() > early_budget) {
    exposed_ = service.network().expose(memory_->elements());
  }
  card_.region = exposed_ ? exposed_->region : fabric::remote_region{};
  card_.exposed = exposed_ != nullptr;
  card_.domain = memory_->shared() ? service.network().memory_domain() : 0;
}

void window_state::introduce(std::shared_ptr<comm_state> channel, std::vector<window_card> cards) {
  channel_ = std::move(channel);
  cards_ = std::move(cards);
  route_to(rank()).map(memory_);
  for (const auto& [from, header] : std::exchange(early_records_, {})) {
    on_record(*from, header, {});
  }
}

route& window_state::add_route(int rank) {
  auto& place = routes_[static_cast<std::size_t>(rank)];
  place = std::make_unique<route>(*this, rank);
  if (place->other().gone) {
    place->is_down() ? place->on_down() : place->on_leaving();
  }
  return *place;
}

bool window_state::shares_with(int rank) const noexcept {
  return rank != this->rank() && card_.domain != 0 && card_at(rank).domain == card_.domain;
}

bool window_state::share(int rank, const fabric::unique_fd& memory) {
  fabric::link* const link = route_to(rank).other().out.link();
  return link != nullptr && link->share(member_at(rank).context, memory);
}

void window_state::on_shared(peer_id from, const fabric::unique_fd& memory) noexcept try {
  arrived_.emplace_back(from, std::make_shared<window_memory>(routes_.size(), memory));
} catch (...) {
  mapping_failure_ = std::current_exception();
}

bool window_state::has_mapped_all() {
  if (mapping_failure_) {
    std::rethrow_exception(mapping_failure_);
  }
  for (auto& [from, theirs] : std::exchange(arrived_, {})) {
    const int other = channel_->rank_of(from);
    if (other < 0 || !shares_with(other) ||
        theirs->elements().size() != card_at(other).count * element().size) {
      throw error(errc::invalid_argument, "a peer has shared the wrong memory", other);
    }
    route_to(other).map(std::move(theirs));
  }
  for (int other = 0; is_member(other); ++other) {
    if (shares_with(other) && !route_to(other).mapped()) {
      if (const auto& lost = route_to(other).lost()) {
        throw error(lost->code, lost->reason, other);
      }
      return false;
    }
  }
  return true;
}

void window_state::revoke(bool announce) noexcept {
  revoked_ = true;
  announced_ = announce;
  while (!epochs_.empty()) {
    epoch_state& epoch = epochs_.front();
    epoch.what == kind::fence ? end_epoch(epoch) : abort(epoch);
  }
  for (int other = 0; is_member(other); ++other) {
    if (announce || routes_[static_cast<std::size_t>(other)]) {
      route_to(other).revoke(announce);
    }
  }
  service_.reconsider(context());
}

bool window_state::can_be_freed() const noexcept {
  return revoked_ && waiting_.empty() && std::ranges::all_of(routes_, [this](const auto& each) {
           return !each || each->at_rest(exposed_ && announced_);
         });
}

void window_state::attend() noexcept { service_.attend_to(*this); }

void window_state::attend_to(route& changed) noexcept {
  if (!changed.listed_unsettled && !changed.settled()) {
    changed.listed_unsettled = true;
    unsettled_routes_.push_back(&changed);
  }
  if (!changed.listed_busy && changed.busy()) {
    changed.listed_busy = true;
    busy_routes_.push_back(&changed);
    attend();
  }
}

bool window_state::advance() noexcept {
  bool news = false;
  // By index, since one route's progress can make another busy.
  for (std::size_t i = 0; i < busy_routes_.size();) {
    route& each = *busy_routes_[i];
    news |= each.advance();
    each.listed_busy = each.busy();
    if (each.listed_busy) {
      ++i;
    } else {
      busy_routes_[i] = busy_routes_.back();
      busy_routes_.pop_back();
    }
  }
  for (window_op& op : waiting_) {
    if (step(op)) {
      unlink(op);
      service_.finish(op);
      news = true;
    } else {
      // Nobody wakes a post, whose wait is for one operation that is being carried out.
      news |= op.action == verb::post;
    }
  }
  return news;
}

void window_state::doze(bool asleep) noexcept {
  memory_->control().asleep().store(asleep, std::memory_order_relaxed);
  for (route* each : busy_routes_) {
    each->doze(asleep);
  }
}

bool window_state::on_record(peer& from, record_header header, bytes payload) {
  if (!channel_) {
    // Only from a member that has given up on the window already: `revoked`, then `quiet`.
    early_records_.emplace_back(&from, header);
    return header.kind() >= static_cast<record_kind>(window_record::revoked) &&
           early_records_.size() <= 2 * routes_.size();
  }
  const int other = rank_of(from);
  return other >= 0 && other != rank() && route_to(other).on_record(header, payload);
}

void window_state::on_leaving(peer& leaver) noexcept {
  if (const int other = rank_of(leaver); other >= 0) {
    route_to(other).on_leaving();
  }
}

void window_state::on_down(peer& lost) noexcept {
  if (const int other = rank_of(lost); other >= 0) {
    route_to(other).on_down();
  }
}

void window_state::on_lost(route& lost) noexcept {
  service_.forget_shortcuts();
  if (revoked_) {
    return;
  }
  for (epoch_state& epoch : epochs_) {
    if (awaiting_lock(epoch.id(), lost) != nullptr) {
      fail_lock(epoch, *lost.lost());
    }
  }
  ++members_lost_;
  service_.reconsider(context());
}

// What a peer that is gone means for a message, the engine knows by itself.
const abandonment* window_state::obstacle(peer_id sender) noexcept {
  const auto has_revoked = [](const std::unique_ptr<route>& each) {
    return each && each->lost() && each->lost()->code == errc::epoch_aborted;
  };
  const bool anybody = sender == match_key::any_peer;
  if (members_lost_ == 0 || (anybody && members_lost_ != size() - 1)) {
    return nullptr;
  }
  const int named = anybody ? -1 : channel_->rank_of(sender);
  const auto culprit = anybody     ? std::ranges::find_if(routes_, has_revoked)
                       : named < 0 ? routes_.end()
                                   : routes_.begin() + named;
  if (culprit == routes_.end() || !has_revoked(*culprit)) {
    return nullptr;
  }
  obstacle_ = {errc::epoch_aborted, (*culprit)->rank()};
  return &obstacle_;
}

}  // namespace cofab::detail
