#pragma once

#include "fabric/link.hpp"
#include "sim/chance.hpp"

#include <cofab/simulate.hpp>

#include <optional>
#include <queue>
#include <vector>

namespace cofab::detail::sim {

using fabric::peer_id;

class node;

/// No run gets this far. A sleep "for ever" ends later.
inline constexpr duration never = century / 2;

/// What the seed makes of the hardware.
struct climate {
  explicit climate(chance& dice) noexcept;

  fabric::link_limits within_host;
  fabric::link_limits between_hosts;
  /// How many bytes a link holds for a receiver that does not poll.
  std::size_t link_capacity;
  duration latency;
  /// Between hosts, one attempt to send in this many meets RNR.
  std::uint64_t attempts_per_rnr;
  bool copies_permitted;
  bool has_rma;
};

/// The hosts of a simulated job, the network between them, and the clock.
class cluster {
 public:
  explicit cluster(const simulation& plan);

  [[nodiscard]] const duration& now() const noexcept { return now_; }
  [[nodiscard]] peer_id size() const noexcept { return static_cast<peer_id>(seats_.size()); }

  void place(peer_id rank, node& placed) noexcept { seats_[rank].occupant = &placed; }
  [[nodiscard]] node& node_at(peer_id rank) const noexcept { return *seats_[rank].occupant; }
  [[nodiscard]] std::uint64_t host_of(peer_id rank) const noexcept { return seats_[rank].host; }

  /// A moment for a fault, from `at` to `at + within`.
  duration draw_moment(duration at, duration within) noexcept;

  /// When something that is sent now arrives. It may be `never`.
  duration arrival(peer_id from, peer_id to) noexcept;

  /// When a partition makes two ranks that are in touch from now on lose each other.
  [[nodiscard]] std::optional<duration> timeout(peer_id one, peer_id other) const noexcept;

  /// Has the rank take a step at `time` or, if it is held, as soon after as it can.
  void rouse(peer_id rank, duration time);
  void hold(peer_id rank, duration until) noexcept;

  /// The time of the next step, or `never`.
  duration next_time() noexcept;
  /// Moves the clock there, and says whose step it is.
  peer_id take_next() noexcept;
  void advance_to(duration time) noexcept { now_ = std::max(now_, time); }

  /// Adds to the fingerprint.
  void record(std::uint64_t fact) noexcept;
  [[nodiscard]] std::uint64_t fingerprint() const noexcept { return fingerprint_; }

  chance dice;
  const climate weather;

 private:
  struct seat {
    node* occupant = nullptr;
    std::uint64_t host = 0;
    duration held_until{};
    duration next_step = never;
  };

  struct cut {
    [[nodiscard]] bool separates(peer_id one, peer_id other) const noexcept {
      return inside[one] != inside[other];
    }

    std::vector<bool> inside;
    duration start;
    duration end;
  };

  using appointment = std::pair<duration, peer_id>;

  void assign_hosts(int ranks_per_host);

  duration now_{};
  duration peer_timeout_;
  std::vector<seat> seats_;
  /// In the order in which they start.
  std::vector<cut> cuts_;
  /// An entry that differs from its seat's `next_step` is stale.
  std::priority_queue<appointment, std::vector<appointment>, std::greater<>> agenda_;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace cofab::detail::sim
