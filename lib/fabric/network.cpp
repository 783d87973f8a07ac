#include "fabric/network.hpp"

#include "fabric/bootstrap/directory.hpp"
#include "fabric/connect/connection.hpp"
#include "fabric/connect/entrance.hpp"
#include "fabric/connect/switchboard.hpp"
#include "fabric/connect/whereabouts.hpp"
#include "fabric/ofi/efa.hpp"
#include "fabric/ofi/ofi_transport.hpp"
#include "fabric/ofi/providers.hpp"
#include "fabric/self_link.hpp"
#include "fabric/shm/shm_transport.hpp"

#include <algorithm>
#include <mutex>

namespace cofab::fabric {
namespace {

using namespace std::chrono_literals;

class process_network final : public real_network {
 public:
  process_network(const network_settings& settings, const directory_maker& make)
      : settings_(settings),
        policy_(policy_without_nic("shared memory", settings.rnr)),
        directory_(make(reactor_, settings_)) {
    // Now, before any worker thread could be reading the environment.
    efa::prepare_environment(settings_);
  }

  [[nodiscard]] peer_id rank() const noexcept override {
    return directory_ ? directory_->rank() : 0;
  }
  [[nodiscard]] peer_id size() const noexcept override {
    return directory_ ? directory_->size() : 1;
  }
  [[nodiscard]] const network_settings& settings() const noexcept override { return settings_; }

  reactor& events() noexcept override { return reactor_; }

  [[nodiscard]] std::optional<std::string> job_name() const override {
    return directory_ ? std::optional(directory_->job_name()) : std::nullopt;
  }

  [[nodiscard]] rnr_policy rnr_in_force() const override {
    const std::scoped_lock lock(policy_mutex_);
    return policy_;
  }

  [[nodiscard]] std::shared_ptr<buffer_registry> registry() const noexcept override {
    return registry_;
  }

  void attach(link_events& events) override {
    host_.emplace(transport_host{*this, events});
    self_link_.emplace(rank(), events);
    events.on_up(rank(), *self_link_);
    // A bad setting is refused now, even if this job would never have needed it.
    if (!settings_.shared_memory && size() > 1) {
      libfabric(std::nullopt);
    } else {
      check_named_settings(settings_);
    }
    if (!directory_) {
      return;
    }
    self_.emplace(identity{rank(), size(), directory_->job_secret(), abilities()});
    context_.emplace(
        connection_context{*self_, reactor_, *directory_, events, settings_.peer_timeout});
    entrance_.emplace(*self_, reactor_, [this](std::unique_ptr<handshake> heard) {
      connection& called = connection_to(heard->peer());
      called.on_greeted(std::move(heard));
    });
    whereabouts here{host_identity_, entrance_->socket_name(), {}};
    if (directory_->spans_hosts()) {
      here.addresses = entrance_->open_to_other_hosts(settings_.interface, settings_.peer_timeout);
    }
    directory_->publish(here.str(), [this](peer_id peer, directory::entry found) {
      connection_to(peer).on_directory_entry(std::move(found));
    });
  }

  void connect(peer_id peer) noexcept override { connection_to(peer).open(); }

  void drop(peer_id peer, failure why) noexcept override {
    if (host_->is_outside_job(peer)) {
      services_->drop(peer, std::move(why));
    } else {
      connection_to(peer).abort(std::move(why));
    }
  }

  [[nodiscard]] std::uint64_t memory_domain() const noexcept override {
    return settings_.shared_memory ? host_identity_ : 0;
  }

  std::unique_ptr<exposure> expose(std::span<std::byte> buffer) override {
    return ofi_ ? ofi_->expose(buffer) : nullptr;
  }

  switchboard* services() override {
    if (!services_) {
      services_.emplace(reactor_, host_->events, abilities(), settings_.peer_timeout);
    }
    return &*services_;
  }

  void leave() noexcept override {
    if (services_) {
      services_->leave();
    }
    if (!directory_) {
      return;
    }
    directory_->withdraw();
    entrance_.reset();
    for (auto& [peer, each] : connections_) {
      each.say_goodbye();
    }
  }

  [[nodiscard]] bool has_left() const noexcept override {
    return (!services_ || services_->has_left()) &&
           std::ranges::all_of(connections_,
                               [](const auto& entry) { return entry.second.safe_to_close(); });
  }

  bool poll(bool waiting) noexcept override {
    if (ofi_ || self_link_->has_news()) {
      return poll_everything(waiting);
    }
    return shm_ && poll_shared_memory(waiting);
  }

  bool check_events() noexcept override {
    if (shm_) {
      shm_->stop_watching_quiet_links();
    }
    if (ofi_) {
      ofi_->check_events();
    }
    return reactor_.dispatch();
  }

  std::chrono::nanoseconds arm(std::chrono::nanoseconds idle) noexcept override {
    if (self_link_->has_news() || (shm_ && !shm_->arm())) {
      return 0ns;
    }
    return ofi_ ? ofi_->arm(idle) : std::chrono::nanoseconds::max();
  }

  void disarm() noexcept override {
    if (shm_) {
      shm_->disarm();
    }
    if (ofi_) {
      ofi_->disarm();
    }
  }

  [[nodiscard]] int descriptor() const noexcept override { return reactor_.descriptor(); }
  void wake() noexcept override { reactor_.wake(); }

 private:
  // Out of line, so that `poll` is a few tests and a jump.
  [[gnu::noinline]] bool poll_shared_memory(bool waiting) noexcept { return shm_->poll(waiting); }

  [[gnu::noinline]] bool poll_everything(bool waiting) noexcept {
    bool news = self_link_->has_news();
    if (news) {
      self_link_->deliver();
    }
    news |= ofi_ && ofi_->poll();
    news |= shm_ && poll_shared_memory(waiting);
    return news;
  }

  link_abilities abilities() {
    return {memory_domain(), std::bind_front(&process_network::choose_transport, this)};
  }

  transport& choose_transport(bool shared_memory, const channel& side_channel) {
    if (shared_memory) {
      return shm_ ? *shm_ : shm_.emplace(*host_, size());
    }
    return libfabric(side_channel.own_address());
  }

  ofi_transport& libfabric(const std::optional<ip_address>& local) {
    if (!ofi_) {
      ofi_.emplace(*host_, reactor_, local);
      const std::scoped_lock lock(policy_mutex_);
      policy_ = ofi_->port().policy();
    }
    return *ofi_;
  }

  connection& connection_to(peer_id peer) {
    return connections_.try_emplace(peer, *context_, peer).first->second;
  }

  network_settings settings_;
  std::uint64_t host_identity_ = host_identity();
  mutable std::mutex policy_mutex_;
  rnr_policy policy_;
  std::shared_ptr<buffer_registry> registry_ = std::make_shared<buffer_registry>();
  reactor reactor_;
  std::unique_ptr<directory> directory_;
  std::optional<transport_host> host_;
  std::optional<self_link> self_link_;
  std::optional<shm_transport> shm_;
  std::optional<ofi_transport> ofi_;
  std::optional<identity> self_;
  std::optional<connection_context> context_;
  std::optional<entrance> entrance_;
  std::unordered_map<peer_id, connection> connections_;
  std::optional<switchboard> services_;
};

}  // namespace

std::unique_ptr<real_network> join_job(const network_settings& settings,
                                       const directory_maker& make) {
  return std::make_unique<process_network>(settings, make);
}

}  // namespace cofab::fabric
