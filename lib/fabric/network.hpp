#pragma once

#include "fabric/buffer_registry.hpp"
#include "fabric/link.hpp"

#include <cofab/rnr.hpp>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace cofab::fabric {

struct network_settings {
  std::string provider;
  std::string interface;
  bool shared_memory = true;
  std::chrono::nanoseconds peer_timeout{};
  rnr_options rnr{};
  bool standalone = false;
};

/// The policy of a transport on which a sender only ever waits for room.
inline rnr_policy policy_without_nic(std::string transport, const rnr_options& wanted) {
  return {.transport = std::move(transport),
          .deadline = wanted.deadline,
          .note = "Only the deadline applies: the other RNR settings are for EFA."};
}

class switchboard;

/// This process's place in a job: who the peers are, and links to them on demand.
class network {
 public:
  virtual ~network() = default;

  [[nodiscard]] virtual peer_id rank() const noexcept = 0;
  [[nodiscard]] virtual peer_id size() const noexcept = 0;
  [[nodiscard]] virtual const network_settings& settings() const noexcept = 0;

  // Any thread may call these two.

  /// That of libfabric, once a link needs it.
  [[nodiscard]] virtual rnr_policy rnr_in_force() const = 0;
  [[nodiscard]] virtual std::shared_ptr<buffer_registry> registry() const noexcept = 0;

  /// Null in real time.
  [[nodiscard]] virtual const std::chrono::nanoseconds* virtual_clock() const noexcept {
    return nullptr;
  }

  /// Sets where events go. Comes before anything below.
  virtual void attach(link_events& events) = 0;

  /// Starts connecting to `peer`, and so watching it. `on_up` or `on_down` follows.
  virtual void connect(peer_id peer) noexcept = 0;

  /// Gives up on a peer that broke the protocol. `on_down` follows.
  virtual void drop(peer_id peer, failure why) noexcept = 0;

  /// Links between processes that give the same number, other than 0, can `share`.
  [[nodiscard]] virtual std::uint64_t memory_domain() const noexcept = 0;

  /// Opens `buffer` to `link::access` by any peer. Null if no transport can do that.
  virtual std::unique_ptr<exposure> expose(std::span<std::byte> buffer) = 0;

  /// Links to processes outside the job. Null where there can be none.
  virtual switchboard* services() { return nullptr; }

  /// Says goodbye behind the last frames. Keep polling until `has_left`.
  virtual void leave() noexcept = 0;
  [[nodiscard]] virtual bool has_left() const noexcept = 0;

  // As in the executor's `driver`.
  virtual bool poll(bool waiting) noexcept = 0;
  virtual bool check_events() noexcept = 0;
  virtual std::chrono::nanoseconds arm(std::chrono::nanoseconds idle) noexcept = 0;
  virtual void disarm() noexcept = 0;
  [[nodiscard]] virtual int descriptor() const noexcept = 0;
  virtual void wake() noexcept = 0;
};

class directory;
class reactor;

/// That of a real process, and not a simulated one.
class real_network : public network {
 public:
  /// `check_events` runs its callbacks.
  virtual reactor& events() noexcept = 0;

  /// As the directory gives it. Empty without one.
  [[nodiscard]] virtual std::optional<std::string> job_name() const = 0;
};

/// Gives null for a job of one.
using directory_maker =
    std::function<std::unique_ptr<directory>(reactor&, const network_settings&)>;

/// Joins the job that the directory describes.
std::unique_ptr<real_network> join_job(const network_settings& settings,
                                       const directory_maker& make);

}  // namespace cofab::fabric
