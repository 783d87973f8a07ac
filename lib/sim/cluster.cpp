#include "sim/cluster.hpp"

#include "core/mix.hpp"

#include <algorithm>
#include <map>

namespace cofab::detail::sim {
namespace {

using namespace std::chrono_literals;

/// The least that a real transport offers, so that a program which counts on more is found out.
constexpr std::size_t eager_limit = 32768;

fabric::link_limits limits_with(std::size_t frame) noexcept {
  return {.frame = frame,
          .batch = std::min<std::size_t>(frame, 32768),
          .eager = eager_limit,
          .borrowed = 2048};
}

}  // namespace

climate::climate(chance& dice) noexcept
    : within_host{.frame = 16384, .batch = 1024, .eager = eager_limit},
      between_hosts(limits_with(dice.one_of<std::size_t>({4096, 8192, 65536}))),
      link_capacity(dice.one_of<std::size_t>({72 << 10, 512 << 10})),
      latency(dice.one_of<duration>({1us, 5us, 20us})),
      attempts_per_rnr(dice.one_of<std::uint64_t>({4, 50, 1000})),
      copies_permitted(!dice.one_in(8)),
      has_rma(!dice.one_in(8)) {}

cluster::cluster(const simulation& plan)
    : dice(plan.seed),
      weather(dice),
      peer_timeout_(std::min(plan.peer_timeout, never)),
      seats_(static_cast<std::size_t>(plan.ranks)) {
  for (const simulation::partition& wanted : plan.partitions) {
    const duration start = draw_moment(wanted.at, wanted.within);
    cut& added = cuts_.emplace_back(std::vector<bool>(size()), start,
                                    start + std::min(wanted.lasting, never));
    for (const int rank : wanted.ranks) {
      added.inside[static_cast<std::size_t>(rank)] = true;
    }
  }
  std::ranges::sort(cuts_, {}, &cut::start);
  assign_hosts(plan.ranks_per_host != 0 ? plan.ranks_per_host : dice.one_of({1, 2, 8}));
}

void cluster::assign_hosts(int ranks_per_host) {
  std::map<std::pair<peer_id, std::vector<bool>>, std::uint64_t> hosts;
  for (peer_id rank = 0; rank < size(); ++rank) {
    std::vector<bool> sides;
    sides.reserve(cuts_.size());
    for (const cut& each : cuts_) {
      sides.push_back(each.inside[rank]);
    }
    const peer_id block = rank / static_cast<peer_id>(ranks_per_host);
    seats_[rank].host = hosts.try_emplace({block, sides}, hosts.size() + 1).first->second;
  }
}

duration cluster::draw_moment(duration at, duration within) noexcept {
  return std::min(at, never) + dice.up_to(std::min(within, never));
}

duration cluster::arrival(peer_id from, peer_id to) noexcept {
  const duration delay = dice.around(host_of(from) == host_of(to) ? 100ns : weather.latency);
  duration time = now_ + delay;
  for (const cut& each : cuts_) {
    if (each.separates(from, to) && time >= each.start && time < each.end) {
      time = each.end + delay;
    }
  }
  return std::min(time, never);
}

std::optional<duration> cluster::timeout(peer_id one, peer_id other) const noexcept {
  duration silent_from = now_;
  duration silent_until = now_;
  for (const cut& each : cuts_) {
    if (each.separates(one, other)) {
      silent_from = each.start > silent_until ? each.start : silent_from;
      silent_until = std::max(silent_until, each.end);
      if (silent_from + peer_timeout_ < silent_until) {
        return silent_from + peer_timeout_;
      }
    }
  }
  return std::nullopt;
}

void cluster::rouse(peer_id rank, duration time) {
  seat& sleeper = seats_[rank];
  time = std::max({time, sleeper.held_until, now_});
  if (time < sleeper.next_step) {
    sleeper.next_step = time;
    agenda_.emplace(time, rank);
  }
}

void cluster::hold(peer_id rank, duration until) noexcept {
  seat& held = seats_[rank];
  held.held_until = std::max(held.held_until, until);
  held.next_step = never;
}

duration cluster::next_time() noexcept {
  while (!agenda_.empty() && agenda_.top().first != seats_[agenda_.top().second].next_step) {
    agenda_.pop();
  }
  return agenda_.empty() ? never : agenda_.top().first;
}

peer_id cluster::take_next() noexcept {
  const auto [time, rank] = agenda_.top();
  agenda_.pop();
  seats_[rank].next_step = never;
  now_ = time;
  record(static_cast<std::uint64_t>(time.count()) * size() + rank);
  return rank;
}

void cluster::record(std::uint64_t fact) noexcept { fingerprint_ = mix(fingerprint_, fact); }

}  // namespace cofab::detail::sim
