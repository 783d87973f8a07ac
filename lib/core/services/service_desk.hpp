#pragma once

#include "core/engine/engine.hpp"
#include "fabric/connect/switchboard.hpp"

#include <cofab/event.hpp>

#include <deque>
#include <mutex>
#include <unordered_map>

namespace cofab::detail {

/// The part of the engine that deals with services and their clients. It gives each a peer number,
/// ends connections, and clears away what they leave behind.
class service_desk : job {
 public:
  /// Lets any thread give something back, even from inside the engine or after the runtime's end.
  /// The desk acts on it when a worker next has a turn.
  class counter {
   public:
    counter(const comm_state& any, service_desk& desk) noexcept
        : home_(any.home), runtime_(any.runtime_lifetime), desk_(&desk) {}

    /// The deleter of a connection's record.
    void operator()(connection_record* dropped) const noexcept;
    void close(const fabric::service_door& door) const noexcept;

   private:
    template <class Deposit>
    void hand_in(Deposit deposit) const noexcept;

    executor* home_;
    std::weak_ptr<void> runtime_;
    service_desk* desk_;
  };

  /// Throws `unsupported` if the network has no services.
  service_desk(engine& host, const comm_state& any);

  /// Returns `act(desk)`, called inside the engine. The caller is a task of the runtime of `any`.
  template <class Action>
  static auto inside(const comm_state& any, Action act) {
    worker& here = *current_worker();
    engine& host = engine::of(here);
    const engine::visit stay(host, here);
    if (!host.services_) {
      host.services_ = std::make_shared<service_desk>(host, any);
    }
    host.services_->collect();
    return act(*host.services_);
  }

  /// Throws once this rank has left.
  fabric::switchboard& switchboard() const;
  [[nodiscard]] const counter& front() const noexcept { return front_; }

  /// A new peer, and a context for the communicator with it.
  std::shared_ptr<connection_record> admit();

  [[nodiscard]] peer_id own_number() const noexcept { return host_.network_.rank(); }
  [[nodiscard]] const peer& peer_at(peer_id id) const noexcept { return *host_.peers_[id]; }

  /// Starts to end a connection. The event is set once that is done.
  std::shared_ptr<event> end(peer_id id);

 private:
  struct ending {
    std::shared_ptr<event> done = std::make_shared<event>();
    /// Nothing is under way, and what arrives is ignored.
    bool sealed = false;
    /// Set once no handle is left.
    std::unique_ptr<connection_record> dropped;
    std::chrono::nanoseconds pause = std::chrono::microseconds(50);
    fabric::reactor::subscription timer;
  };

  static void take_turn(job& base, worker& here) noexcept;
  void collect();
  void advance(peer_id id);

  engine& host_;
  fabric::switchboard* switchboard_;
  counter front_;
  std::unordered_map<peer_id, ending> endings_;
  /// The oldest is first.
  std::deque<peer_id> free_numbers_;

  std::mutex mutex_;  // Guards the rest.
  std::vector<std::unique_ptr<connection_record>> dropped_;
  std::vector<const fabric::service_door*> closed_doors_;
  bool turn_requested_ = false;
};

}  // namespace cofab::detail
