#pragma once

#include "fabric/network.hpp"
#include "fabric/self_link.hpp"
#include "sim/sim_link.hpp"

#include <map>

namespace cofab::detail::sim {

/// One rank's view of the cluster. All that reaches it waits in its inbox until it polls.
class node final : public fabric::network {
 public:
  node(cluster& place, peer_id rank, fabric::network_settings settings);

  [[nodiscard]] peer_id rank() const noexcept override { return rank_; }
  [[nodiscard]] peer_id size() const noexcept override { return site.size(); }
  [[nodiscard]] const fabric::network_settings& settings() const noexcept override {
    return settings_;
  }
  [[nodiscard]] rnr_policy rnr_in_force() const override;
  [[nodiscard]] std::shared_ptr<fabric::buffer_registry> registry() const noexcept override {
    return registry_;
  }
  [[nodiscard]] std::uint64_t memory_domain() const noexcept override;
  [[nodiscard]] const duration* virtual_clock() const noexcept override { return &site.now(); }

  void attach(fabric::link_events& events) override;
  void connect(peer_id peer) noexcept override { link_to(peer).dial(); }
  void drop(peer_id peer, fabric::failure why) noexcept override;
  std::unique_ptr<fabric::exposure> expose(std::span<std::byte> buffer) override;
  void leave() noexcept override;
  [[nodiscard]] bool has_left() const noexcept override;

  bool poll(bool waiting) noexcept override;
  bool check_events() noexcept override { return false; }
  duration arm(duration idle) noexcept override;
  void disarm() noexcept override {}
  [[nodiscard]] int descriptor() const noexcept override { return -1; }
  void wake() noexcept override {}

  // For its links.

  [[nodiscard]] fabric::link_events& events() const noexcept { return *events_; }
  sim_link& link_to(peer_id peer);
  void post(duration time, std::function<void()> happening);

  /// Null unless all of it is exposed.
  [[nodiscard]] std::byte* reach(fabric::remote_region region, std::size_t size) const noexcept;

  /// Why a caller is turned away, once this rank has left or died.
  [[nodiscard]] const std::optional<fabric::failure>& absence() const noexcept { return absence_; }

  // For its process.

  /// The process has ended. Peers that have had no goodbye learn that it died.
  void stop();
  [[nodiscard]] bool stopped() const noexcept { return stopped_; }

  /// After `stop`: fails all that waits for a peer.
  void isolate();

  [[nodiscard]] duration next_news() const noexcept;
  /// How many things it has taken from its inbox.
  [[nodiscard]] std::uint64_t news_taken() const noexcept { return news_taken_; }

  cluster& site;
  std::size_t connections = 0;
  std::uint64_t frames_sent = 0;

 private:
  struct exposed_memory;

  peer_id rank_;
  fabric::network_settings settings_;
  std::shared_ptr<fabric::buffer_registry> registry_ = std::make_shared<fabric::buffer_registry>();
  fabric::link_events* events_ = nullptr;
  std::optional<fabric::self_link> self_link_;
  std::map<peer_id, sim_link> links_;
  /// Things of the same time stay in the order they were posted.
  std::multimap<duration, std::function<void()>> inbox_;
  std::uint64_t news_taken_ = 0;
  std::map<std::uint64_t, std::span<std::byte>> exposed_;
  std::uint64_t last_key_ = 0;
  std::optional<fabric::failure> absence_;
  bool stopped_ = false;
  bool isolated_ = false;
};

}  // namespace cofab::detail::sim
