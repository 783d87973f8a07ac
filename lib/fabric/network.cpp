#include "fabric/network.hpp"

#include "fabric/connect/connection.hpp"
#include "fabric/ofi/efa.hpp"
#include "fabric/ofi/ofi_transport.hpp"
#include "fabric/ofi/providers.hpp"
#include "fabric/self_link.hpp"
#include "fabric/shm/shm_transport.hpp"

#include <algorithm>
#include <cerrno>
#include <list>
#include <mutex>

namespace cofab::fabric {
namespace {

using namespace std::chrono_literals;

/// A job of real processes.
class process_network final : public network {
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
      choose_transport(false);
    } else {
      check_named_settings(settings_);
    }
    if (!directory_) {
      return;
    }
    self_.emplace(identity{rank(), size(), directory_->job_secret(), settings_.shared_memory,
                           [this](bool shared) -> transport& { return choose_transport(shared); }});
    context_.emplace(
        connection_context{*self_, reactor_, *directory_, events, settings_.peer_timeout});
    listener_.emplace(SOCK_STREAM);
    listen();
    directory_->publish(listener_->name(), [this](peer_id peer, directory::entry found) {
      connection_to(peer).on_directory_entry(std::move(found));
    });
  }

  void connect(peer_id peer) noexcept override { connection_to(peer).open(); }

  void drop(peer_id peer, failure why) noexcept override {
    connection_to(peer).abort(std::move(why));
  }

  [[nodiscard]] std::uint64_t memory_domain() const noexcept override {
    return settings_.shared_memory ? 1 : 0;
  }

  std::unique_ptr<exposure> expose(std::span<std::byte> buffer) override {
    return ofi_ ? ofi_->expose(buffer) : nullptr;
  }

  void leave() noexcept override {
    if (!directory_) {
      return;
    }
    directory_->withdraw();
    listener_watch_.reset();
    shutdown(listener_->descriptor(), SHUT_RDWR);
    while (listener_->accept()) {
    }
    listener_.reset();
    callers_.clear();
    for (auto& [peer, each] : connections_) {
      each.say_goodbye();
    }
  }

  [[nodiscard]] bool has_left() const noexcept override {
    return std::ranges::all_of(connections_,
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
  /// Accepted sockets that have not said hello. A member says it at once, so the oldest can go.
  static constexpr std::size_t most_callers = 256;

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

  transport& choose_transport(bool shared_memory) {
    if (shared_memory) {
      return shm_ ? *shm_ : shm_.emplace(*host_, size());
    }
    if (!ofi_) {
      ofi_.emplace(*host_, reactor_, choose_provider(settings_));
      const std::scoped_lock lock(policy_mutex_);
      policy_ = ofi_->port().policy();
    }
    return *ofi_;
  }

  connection& connection_to(peer_id peer) {
    return connections_.try_emplace(peer, *context_, peer).first->second;
  }

  void listen() {
    listener_watch_ = reactor_.watch(listener_->descriptor(), [this] { accept_callers(); });
  }

  void accept_callers() {
    while (unique_fd socket = listener_->accept()) {
      if (callers_.size() == most_callers) {
        callers_.pop_front();
      }
      const auto caller = callers_.insert(
          callers_.end(), std::make_unique<handshake>(*self_, reactor_, std::move(socket)));
      (*caller)->side_channel().on_ready([this, caller] { hear_caller(caller); });
      hear_caller(caller);
    }
    if (errno != EAGAIN) {
      // Out of descriptors: the callers wait in the kernel's queue meanwhile.
      listener_watch_ = reactor_.after(100ms, [this] { listen(); });
    }
  }

  void hear_caller(std::list<std::unique_ptr<handshake>>::iterator caller) {
    const handshake::outcome outcome = (*caller)->advance();
    if (outcome == handshake::outcome::pending) {
      return;
    }
    std::unique_ptr<handshake> heard = std::move(*caller);
    callers_.erase(caller);
    if (outcome == handshake::outcome::greeted) {
      connection& called = connection_to(heard->peer());
      called.on_greeted(std::move(heard));
    }
  }

  network_settings settings_;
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
  std::optional<local_listener> listener_;
  reactor::subscription listener_watch_;
  std::list<std::unique_ptr<handshake>> callers_;
  std::unordered_map<peer_id, connection> connections_;
};

}  // namespace

std::unique_ptr<network> join_job(const network_settings& settings, const directory_maker& make) {
  return std::make_unique<process_network>(settings, make);
}

}  // namespace cofab::fabric
