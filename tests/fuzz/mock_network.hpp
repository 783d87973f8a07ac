#pragma once

#include "fabric/network.hpp"
#include "fabric/self_link.hpp"
#include "fuzz/targets.hpp"

#include <deque>
#include <map>
#include <optional>
#include <vector>

/// Links within one thread. They touch every buffer as late as a transport may, so that
/// AddressSanitizer sees one that was given back early.
namespace cofab::fuzz {

using fabric::bytes;
using fabric::peer_id;
using frame = std::vector<std::byte>;

class mock_link;

/// What the ranks of a job have in common.
struct medium {
  /// As a NIC does. Empty unless all of it is exposed under that key.
  std::span<std::byte> reach(fabric::remote_region where, std::size_t size) {
    const auto found = regions.find(where.key);
    const bool inside = found != regions.end() && where.address <= found->second.size() &&
                        size <= found->second.size() - where.address;
    return inside ? found->second.subspan(where.address, size) : std::span<std::byte>();
  }

  std::unique_ptr<fabric::exposure> expose(std::span<std::byte> buffer) {
    struct entry final : fabric::exposure {
      explicit entry(medium& owner) : home(owner) {}
      ~entry() override { home.regions.erase(region.key); }
      medium& home;
    };
    auto made = std::make_unique<entry>(*this);
    made->region.key = ++last_key;
    regions[last_key] = buffer;
    return made;
  }

  mock_link& link(peer_id from, peer_id to) { return *links.at({from, to}); }

  peer_id ranks = 0;
  /// The links then copy and share memory as on one host. Otherwise they have RMA.
  bool one_host = false;
  std::size_t most_in_flight = 8;
  /// Turns each frame that was sent into the one that arrives.
  std::function<void(mock_link& way, frame&)> tamper;

  std::map<std::pair<peer_id, peer_id>, std::unique_ptr<mock_link>> links{};
  std::map<std::uint64_t, std::span<std::byte>> regions{};
  std::uint64_t last_key = 0;
  std::size_t deliveries = 0;
};

class mock_link final : public fabric::link, fabric::remote_writer, fabric::shared_copier {
 public:
  mock_link(medium& shared, peer_id from, peer_id to)
      : link({.frame = 2048, .batch = 1024, .eager = 8192, .borrowed = 1536}),
        medium_(shared),
        from_(from),
        to_(to) {}

  bool has_room(std::size_t, std::size_t frames) noexcept override {
    return !end_ && sent_ - left_ + frames <= medium_.most_in_flight;
  }

  bool transmit(bytes head, bytes body) noexcept override {
    require(head.size() + body.size() <= limits.frame, "a frame fits its link");
    if (!has_room(0, 1)) {
      return false;
    }
    frame copied(head.begin(), head.end());
    if (body.size() < limits.borrowed) {
      copied.insert(copied.end(), body.begin(), body.end());
      body = {};
    }
    ++sent_;
    return send([this, body, whole = std::move(copied)](fabric::link_events& there) mutable {
      whole.insert(whole.end(), body.begin(), body.end());
      ++left_;
      medium_.tamper(*this, whole);
      there.on_frame(from_, frame(whole));
    });
  }

  remote_writer* writer() noexcept override { return medium_.one_host ? nullptr : this; }
  shared_copier* copier() noexcept override { return medium_.one_host ? this : nullptr; }

  bool access(fabric::direction way, std::span<std::byte> local, fabric::remote_region remote,
              void* token) override {
    return transfer(way, local, remote,
                    [token](fabric::link_events& here) { here.on_accessed(token); });
  }

  bool share(std::uint32_t label, const fabric::unique_fd& memory) noexcept override {
    return send([this, label, copy = std::make_shared<fabric::unique_fd>(::dup(memory.get()))](
                    fabric::link_events& there) { there.on_shared(from_, label, *copy); });
  }

  [[nodiscard]] std::string description() const override { return "mock"; }

  void open() noexcept { opened_ = back().opened_ = true; }

  void inject(const frame& forged) {
    open();
    send([this, forged](fabric::link_events& there) { there.on_frame(from_, forged); });
  }

  void cut(const fabric::failure& why = {errc::peer_failed, "was cut off"}) {
    for (mock_link* side : {this, &back()}) {
      side->end_ = side->end_.value_or(why);
      side->on_the_way_.clear();
    }
  }

  void say_goodbye() {
    open();
    send([this](fabric::link_events&) { cut({errc::peer_closed, "has left the job"}); });
  }

  [[nodiscard]] bool is_cut() const noexcept { return end_.has_value(); }

  /// Tells this side of one event.
  bool poll(fabric::link_events& here) {
    std::deque<event>& arriving = back().on_the_way_;
    if (end_) {
      if (std::exchange(told_down_, true)) {
        return false;
      }
      here.on_down(to_, *end_);
    } else if (opened_ && !std::exchange(told_up_, true)) {
      here.on_up(to_, *this);
    } else if (!arriving.empty()) {
      const event next = std::move(arriving.front());
      arriving.pop_front();
      next(here);
    } else {
      return false;
    }
    ++medium_.deliveries;
    return true;
  }

 private:
  using event = std::function<void(fabric::link_events&)>;

  struct copy_state {
    std::uint32_t generation = 0;
    bool claimed = false;
    int pieces = 3;
  };

  mock_link& back() { return medium_.link(to_, from_); }

  bool send(event arrival) {
    if (!end_) {
      on_the_way_.push_back(std::move(arrival));
    }
    return !end_;
  }

  bool transfer(fabric::direction way, std::span<std::byte> local, fabric::remote_region where,
                event done) {
    return send([=, this, done = std::move(done)](fabric::link_events&) {
      const std::span<std::byte> remote = medium_.reach(where, local.size());
      if (remote.size() != local.size()) {
        return cut();
      }
      const bool writes = way == fabric::direction::write;
      std::ranges::copy(writes ? local : remote, (writes ? remote : local).begin());
      back().send(done);
    });
  }

  std::unique_ptr<fabric::exposure> expose(std::span<std::byte> buffer) override {
    return medium_.expose(buffer);
  }

  bool write(fabric::transfer_id id, bytes data, fabric::remote_region target) override {
    return transfer(fabric::direction::write, {const_cast<std::byte*>(data.data()), data.size()},
                    target, [this, id](fabric::link_events& here) { here.on_written(to_, id); });
  }

  copy_state* offered(fabric::transfer_id id, bool claimed) noexcept {
    const auto found = copies_.find(id.index);
    const bool fits = found != copies_.end() && found->second.generation == id.generation &&
                      found->second.claimed == claimed;
    return fits ? &found->second : nullptr;
  }

  bool offer(fabric::transfer_id id, std::size_t) noexcept override {
    copies_[id.index] = {id.generation};
    return true;
  }

  bool withdraw(fabric::transfer_id id) noexcept override {
    return offered(id, false) != nullptr && copies_.erase(id.index) != 0;
  }

  bool claim(fabric::transfer_id id) noexcept override {
    copy_state* const copy = back().offered(id, false);
    return copy != nullptr && !std::exchange(copy->claimed, true);
  }

  [[nodiscard]] bool permitted() const noexcept override { return true; }

  progress copy_piece(role side, fabric::transfer_id id, std::span<std::byte> local,
                      std::uint64_t) noexcept override {
    require(!local.empty(), "a shared copy is not empty");
    copy_state* const copy = (side == role::sender ? *this : back()).offered(id, true);
    if (copy == nullptr || copy->pieces == 0) {
      return progress::peer_last;
    }
    scratch_.assign(local.begin(), local.end());
    return --copy->pieces != 0     ? progress::more
           : local.size() % 5 == 0 ? progress::failed
                                   : progress::finished;
  }

  medium& medium_;
  peer_id from_;
  peer_id to_;
  bool opened_ = false;
  bool told_up_ = false;
  bool told_down_ = false;
  std::optional<fabric::failure> end_;
  std::deque<event> on_the_way_;
  std::map<std::uint32_t, copy_state> copies_;
  frame scratch_;
};

class mock_network final : public fabric::network {
 public:
  mock_network(medium& shared, peer_id rank) : medium_(shared), rank_(rank) {
    for (peer_id peer = 0; peer < shared.ranks; ++peer) {
      if (peer != rank) {
        auto& added = shared.links[{rank, peer}] = std::make_unique<mock_link>(shared, rank, peer);
        links_.push_back(added.get());
      }
    }
  }

  [[nodiscard]] peer_id rank() const noexcept override { return rank_; }
  [[nodiscard]] peer_id size() const noexcept override { return medium_.ranks; }
  [[nodiscard]] const fabric::network_settings& settings() const noexcept override {
    return settings_;
  }
  [[nodiscard]] rnr_policy rnr_in_force() const override { return {}; }
  [[nodiscard]] std::shared_ptr<fabric::buffer_registry> registry() const noexcept override {
    return nullptr;
  }

  void attach(fabric::link_events& events) override {
    events_ = &events;
    events.on_up(rank_, self_.emplace(rank_, events));
  }

  void connect(peer_id peer) noexcept override { medium_.link(rank_, peer).open(); }
  void drop(peer_id peer, fabric::failure why) noexcept override {
    medium_.link(rank_, peer).cut(why);
  }

  [[nodiscard]] std::uint64_t memory_domain() const noexcept override { return medium_.one_host; }
  std::unique_ptr<fabric::exposure> expose(std::span<std::byte> buffer) override {
    return medium_.one_host ? nullptr : medium_.expose(buffer);
  }

  void leave() noexcept override { std::ranges::for_each(links_, &mock_link::say_goodbye); }
  [[nodiscard]] bool has_left() const noexcept override {
    return std::ranges::all_of(links_, &mock_link::is_cut);
  }

  bool poll(bool) noexcept override {
    bool news = self_->has_news();
    self_->deliver();
    for (mock_link* each : links_) {
      for (int events = 0; events < 3 && each->poll(*events_); ++events) {
        news = true;
      }
    }
    return news;
  }

  bool check_events() noexcept override { return false; }
  std::chrono::nanoseconds arm(std::chrono::nanoseconds) noexcept override { return {}; }
  void disarm() noexcept override {}
  [[nodiscard]] int descriptor() const noexcept override { return -1; }
  void wake() noexcept override {}

 private:
  medium& medium_;
  peer_id rank_;
  fabric::network_settings settings_;
  fabric::link_events* events_ = nullptr;
  std::optional<fabric::self_link> self_;
  std::vector<mock_link*> links_;
};

}  // namespace cofab::fuzz
