#include "sim/node.hpp"

#include "fabric/phrases.hpp"

#include <algorithm>

namespace cofab::detail::sim {

struct node::exposed_memory final : fabric::exposure {
  exposed_memory(node& owner, std::span<std::byte> memory) : owner_(owner) {
    region = {0, ++owner.last_key_};
    owner.exposed_.emplace(region.key, memory);
  }

  ~exposed_memory() override { owner_.exposed_.erase(region.key); }
  exposed_memory(const exposed_memory&) = delete;
  exposed_memory& operator=(const exposed_memory&) = delete;

 private:
  node& owner_;
};

node::node(cluster& place, peer_id rank, fabric::network_settings settings)
    : site(place), rank_(rank), settings_(std::move(settings)) {
  site.place(rank, *this);
}

rnr_policy node::rnr_in_force() const {
  return fabric::policy_without_nic("simulated network", settings_.rnr);
}

// A rank that is alone on its host spares itself the descriptors.
std::uint64_t node::memory_domain() const noexcept {
  for (peer_id other = 0; other < size(); ++other) {
    if (other != rank_ && site.host_of(other) == site.host_of(rank_)) {
      return site.host_of(rank_);
    }
  }
  return 0;
}

void node::attach(fabric::link_events& events) {
  events_ = &events;
  events.on_up(rank_, self_link_.emplace(rank_, events));
}

void node::drop(peer_id peer, fabric::failure why) noexcept {
  link_to(peer).go_down_soon(std::move(why));
}

std::unique_ptr<fabric::exposure> node::expose(std::span<std::byte> buffer) {
  return site.weather.has_rma ? std::make_unique<exposed_memory>(*this, buffer) : nullptr;
}

std::byte* node::reach(fabric::remote_region region, std::size_t size) const noexcept {
  const auto found = exposed_.find(region.key);
  const bool fits = found != exposed_.end() && region.address <= found->second.size() &&
                    size <= found->second.size() - region.address;
  return fits ? found->second.data() + region.address : nullptr;
}

void node::leave() noexcept {
  absence_ = {errc::peer_closed, fabric::phrases::has_left};
  for (auto& [peer, link] : links_) {
    link.say_goodbye();
  }
}

bool node::has_left() const noexcept {
  return std::ranges::all_of(links_, [](const auto& each) { return each.second.safe_to_close(); });
}

bool node::poll(bool waiting) noexcept {
  bool news = self_link_->has_news();
  if (news) {
    self_link_->deliver();
  }
  while (next_news() <= site.now() && !(news && waiting && site.dice.one_in(2))) {
    ++news_taken_;
    news = true;
    inbox_.extract(inbox_.begin()).mapped()();
  }
  return news;
}

duration node::arm(duration) noexcept {
  return self_link_->has_news() ? duration::zero() : duration::max();
}

sim_link& node::link_to(peer_id peer) {
  return links_.try_emplace(peer, *this, site.node_at(peer)).first->second;
}

void node::post(duration time, std::function<void()> happening) {
  if (isolated_) {
    inbox_.emplace(site.now(), std::move(happening));
  } else if (!stopped_ && time < never) {
    inbox_.emplace(time, std::move(happening));
    site.rouse(rank_, time);
  }
}

duration node::next_news() const noexcept { return inbox_.empty() ? never : inbox_.begin()->first; }

void node::stop() {
  stopped_ = true;
  inbox_.clear();
  absence_ = absence_.value_or(sim_link::death());
  for (auto& [peer, link] : links_) {
    link.hang_up(sim_link::death());
  }
}

void node::isolate() {
  isolated_ = true;
  for (auto& [peer, link] : links_) {
    link.go_down_soon(sim_link::death());
  }
}

}  // namespace cofab::detail::sim
