#include "core/services/service_desk.hpp"

#include <algorithm>

namespace cofab::detail {
namespace {

using namespace std::chrono_literals;

/// The two ends may be in jobs of different sizes, so this cannot depend on the size.
constexpr std::size_t service_window = 512 << 10;

/// A number rests until so many others are free. An operation that has outlived its last handle
/// then still finds the peer that has gone, and its error text.
constexpr std::size_t resting_numbers = 256;

constexpr auto longest_pause = 100ms;

}  // namespace

template <class Deposit>
void service_desk::counter::hand_in(Deposit deposit) const noexcept {
  // A worker needs no hold on its own runtime, and must never be the last to have one.
  const worker* const here = current_worker();
  const bool at_home = here != nullptr && &here->owner() == home_;
  const std::shared_ptr<void> alive = at_home ? nullptr : runtime_.lock();
  if (at_home || alive) {
    const std::scoped_lock lock(desk_->mutex_);
    deposit(*desk_);
    if (!std::exchange(desk_->turn_requested_, true)) {
      home_->post(*desk_);
    }
  }
}

void service_desk::counter::operator()(connection_record* dropped) const noexcept {
  std::unique_ptr<connection_record> owned(dropped);
  hand_in([&](service_desk& desk) { desk.dropped_.push_back(std::move(owned)); });
}

void service_desk::counter::close(const fabric::service_door& door) const noexcept {
  hand_in([&](service_desk& desk) { desk.closed_doors_.push_back(&door); });
}

service_desk::service_desk(engine& host, const comm_state& any)
    : job{&take_turn}, host_(host), switchboard_(host.network_.services()), front_(any, *this) {
  if (switchboard_ == nullptr) {
    throw_error(errc::unsupported, "a simulated job has no services");
  }
}

fabric::switchboard& service_desk::switchboard() const {
  if (host_.leaving_) {
    throw_error(errc::invalid_argument, "this rank has left its job");
  }
  return *switchboard_;
}

std::shared_ptr<connection_record> service_desk::admit() {
  const std::uint32_t context = host_.new_context();
  auto id = static_cast<peer_id>(host_.peers_.size());
  if (free_numbers_.size() > resting_numbers) {
    id = free_numbers_.front();
    free_numbers_.pop_front();
  }
  host_.renew_peer(id, service_window);
  return {new connection_record{id, {context}}, front_};
}

void service_desk::take_turn(job& base, worker& here) noexcept {
  auto& self = static_cast<service_desk&>(base);
  const engine::visit stay(self.host_, here);
  {
    const std::scoped_lock lock(self.mutex_);
    self.turn_requested_ = false;
  }
  self.collect();
}

void service_desk::collect() {
  std::unique_lock lock(mutex_);
  const auto doors = std::exchange(closed_doors_, {});
  auto records = std::exchange(dropped_, {});
  lock.unlock();
  for (const fabric::service_door* door : doors) {
    switchboard_->close(*door);
  }
  for (auto& record : records) {
    const peer_id id = record->peer;
    endings_[id].dropped = std::move(record);
    advance(id);
  }
}

std::shared_ptr<event> service_desk::end(peer_id id) {
  std::shared_ptr<event> done = endings_[id].done;
  advance(id);
  return done;
}

void service_desk::advance(peer_id id) {
  ending& progress = endings_.at(id);
  progress.sealed = progress.sealed || host_.try_to_seal(*host_.peers_[id]);
  if (!progress.sealed || !switchboard_->hang_up(id)) {
    progress.pause = std::min<std::chrono::nanoseconds>(progress.pause * 3 / 2, longest_pause);
    progress.timer = switchboard_->events().after(progress.pause, [this, id] { advance(id); });
    return;
  }
  progress.done->set();
  if (progress.dropped) {
    host_.clear_away(*progress.dropped);
    free_numbers_.push_back(id);
    endings_.erase(id);
  }
}

}  // namespace cofab::detail
