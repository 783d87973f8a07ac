#include "sim/sim_link.hpp"

#include "sim/node.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

namespace cofab::detail::sim {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t copy_slots = 64;
constexpr duration local_delay = 300ns;
constexpr duration rnr_backoff = 40us;

bool on_one_host(const node& one, const node& other) noexcept {
  return one.site.host_of(one.rank()) == one.site.host_of(other.rank());
}

}  // namespace

sim_link::sim_link(node& self, node& other)
    : link(on_one_host(self, other) ? self.site.weather.within_host
                                    : self.site.weather.between_hosts),
      self_(self),
      other_(other),
      site_(self.site),
      same_host_(on_one_host(self, other)),
      slots_(same_host_ ? copy_slots : 0) {}

sim_link& sim_link::far_end() {
  if (far_end_ == nullptr) {
    far_end_ = &other_.link_to(self_.rank());
  }
  return *far_end_;
}

/// Calls `act(*this)` from a poll of this end, unless it is down by then.
template <class Action>
void sim_link::at(duration time, Action act) {
  self_.post(time, [this, act = std::move(act)] {
    if (state_ != state::down) {
      act(*this);
    }
  });
}

template <class Action>
void sim_link::send_in_order(Action act) {
  if (!hung_up_) {
    last_arrival_ = std::max(last_arrival_, site_.arrival(self_.rank(), other_.rank()));
    far_end().at(last_arrival_, std::move(act));
  }
}

std::string sim_link::description() const {
  return same_host_ ? "simulated shared memory" : "simulated network";
}

// The life of the link.

void sim_link::dial() {
  if (state_ != state::idle) {
    return;
  }
  state_ = state::dialling;
  watch_for_partitions();
  if (other_.absence()) {
    far_end().hang_up(*other_.absence());
  }
  if (self_.stopped()) {
    go_down_soon(death());
  }
  send_in_order([](sim_link& called) {
    if (called.state_ == state::idle) {
      called.watch_for_partitions();
    }
    if (called.state_ != state::up && !called.self_.absence()) {
      called.send_in_order([](sim_link& caller) { caller.come_up(); });
      called.come_up();
    }
  });
}

void sim_link::watch_for_partitions() {
  if (const std::optional<duration> time = site_.timeout(self_.rank(), other_.rank())) {
    at(*time + site_.dice.up_to(1ms), [](sim_link& ours) {
      ours.go_down({errc::peer_failed, "has been silent for longer than peer_timeout"});
    });
  }
}

void sim_link::come_up() {
  if (std::exchange(state_, state::up) != state::up) {
    ++self_.connections;
    if (same_host_) {
      copier_.emplace(*this, far_end());
    }
    self_.events().on_up(other_.rank(), *this);
  }
}

void sim_link::go_down_soon(fabric::failure why) {
  at(site_.now(), [why = std::move(why)](sim_link& ours) { ours.go_down(why); });
}

void sim_link::go_down(fabric::failure why) {
  state_ = state::down;
  unsent_.clear();
  hang_up(death());
  self_.events().on_down(other_.rank(), std::move(why));
}

void sim_link::hang_up(fabric::failure why) {
  send_in_order([why = std::move(why), received = received_](sim_link& theirs) {
    if (why.code == errc::peer_closed) {
      theirs.count_as_left(received);
    }
    theirs.go_down(why);
  });
  hung_up_ = true;
}

void sim_link::say_goodbye() {
  leaving_ = true;
  if (unsent_.empty()) {
    hang_up(*self_.absence());
  }
}

// Frames.

bool sim_link::has_room(std::size_t size, std::size_t frames) noexcept {
  if (backing_off_ || bytes_held_ + size > site_.weather.link_capacity) {
    wants_room_ = true;
    return false;
  }
  promised_ = std::max(promised_, frames);
  return true;
}

bool sim_link::transmit(fabric::bytes head, fabric::bytes body) noexcept {
  const std::size_t size = head.size() + body.size();
  if ((promised_ == 0 || bytes_held_ + size > site_.weather.link_capacity) && !has_room(size, 1)) {
    return false;
  }
  if (size > limits.frame) {
    go_down_soon({errc::peer_failed, "was sent a frame that is too large"});
  }
  --promised_;
  ++sent_;
  ++self_.frames_sent;
  bytes_held_ += size;
  site_.record(size);

  frame& added = unsent_.emplace_back();
  added.copied.reserve(size);
  added.copied.assign(head.begin(), head.end());
  if (body.size() >= limits.borrowed) {
    added.borrowed = body;
  } else {
    added.copied.insert(added.copied.end(), body.begin(), body.end());
  }
  if (same_host_) {
    depart();
    left_ = sent_;
  } else if (unsent_.size() == 1 && site_.dice.one_in(2)) {
    depart();
  } else if (unsent_.size() == 1) {
    at(site_.now() + site_.dice.around(local_delay), std::mem_fn(&sim_link::try_to_depart));
  }
  return true;
}

void sim_link::try_to_depart() {
  rnr_counts_.resends += backing_off_ ? 1 : 0;
  backing_off_ = site_.dice.one_in(site_.weather.attempts_per_rnr);
  if (backing_off_) {
    ++rnr_counts_.events;
    at(site_.now() + site_.dice.around(rnr_backoff), std::mem_fn(&sim_link::try_to_depart));
  } else {
    depart();
  }
}

void sim_link::depart() {
  for (frame& each : unsent_) {
    each.copied.insert(each.copied.end(), each.borrowed.begin(), each.borrowed.end());
    send_in_order([whole = std::move(each.copied)](sim_link& theirs) { theirs.receive(whole); });
  }
  unsent_.clear();
  if (!same_host_) {
    at(site_.now() + site_.dice.around(local_delay),
       [count = sent_](sim_link& ours) { ours.count_as_left(count); });
  }
  if (leaving_) {
    say_goodbye();
  }
}

void sim_link::count_as_left(std::uint32_t count) noexcept {
  left_ = have_left(count) ? left_ : count;
}

void sim_link::receive(fabric::bytes arrived) {
  ++received_;
  sim_link& sender = far_end();
  sender.bytes_held_ -= arrived.size();
  if (std::exchange(sender.wants_room_, false)) {
    sender.at(site_.now(), [](sim_link&) {});
  }
  self_.events().on_frame(other_.rank(), arrived);
}

// Bulk data.

fabric::shared_copier* sim_link::copier() noexcept { return copier_ ? &*copier_ : nullptr; }

sim_link::memory_copier::memory_copier(sim_link& ours, sim_link& theirs) noexcept
    : piece_copier(ours.slots_, theirs.slots_, true), other_(ours.other_) {}

bool sim_link::memory_copier::copy(role side, std::span<std::byte> local,
                                   std::uint64_t remote) noexcept {
  permitted_ = other_.site.weather.copies_permitted;
  if (!permitted_ || other_.stopped()) {
    return false;
  }
  auto* const there = reinterpret_cast<std::byte*>(remote);
  std::memcpy(side == role::receiver ? local.data() : there,
              side == role::receiver ? there : local.data(), local.size());
  return true;
}

std::unique_ptr<fabric::exposure> sim_link::expose(std::span<std::byte> buffer) {
  return self_.expose(buffer);
}

bool sim_link::write(fabric::transfer_id id, fabric::bytes data, fabric::remote_region target) {
  move_bulk(fabric::direction::write, {const_cast<std::byte*>(data.data()), data.size()}, target,
            [this, id] { self_.events().on_written(other_.rank(), id); });
  return true;
}

bool sim_link::access(fabric::direction way, std::span<std::byte> local,
                      fabric::remote_region remote, void* token) {
  if (!same_host_) {
    move_bulk(way, local, remote, [this, token] { self_.events().on_accessed(token); });
  }
  return !same_host_;
}

void sim_link::move_bulk(fabric::direction way, std::span<std::byte> local,
                         fabric::remote_region remote, const std::function<void()>& on_done) {
  const auto serve = [=, this](sim_link& target) {
    if (state_ == state::down || self_.stopped()) {
      return;
    }
    std::byte* const there = other_.reach(remote, local.size());
    if (there == nullptr) {
      target.go_down({errc::peer_failed, "reached for memory that is not exposed"});
      return;
    }
    const bool writing = way == fabric::direction::write;
    std::memcpy(writing ? there : local.data(), writing ? local.data() : there, local.size());
    at(site_.arrival(other_.rank(), self_.rank()), [on_done](sim_link&) { on_done(); });
  };
  at(site_.now() + site_.dice.around(local_delay),
     [this, serve](sim_link&) { far_end().at(site_.arrival(self_.rank(), other_.rank()), serve); });
}

bool sim_link::share(std::uint32_t label, const fabric::unique_fd& memory) noexcept {
  auto passed = std::make_shared<fabric::unique_fd>(fcntl(memory.get(), F_DUPFD_CLOEXEC, 0));
  send_in_order([label, passed](sim_link& theirs) {
    theirs.self_.events().on_shared(theirs.other_.rank(), label, *passed);
  });
  return true;
}

}  // namespace cofab::detail::sim
