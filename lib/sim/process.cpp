#include "sim/process.hpp"

#include "core/inspect/snapshot.hpp"

#include <cofab/result.hpp>

#include <thread>

namespace cofab::detail {
namespace sim {
namespace {

using namespace std::chrono_literals;

constinit thread_local process* stepping = nullptr;

}  // namespace

process::process(std::shared_ptr<runtime_parts> parts, const simulated_application& app)
    : stepper(parts->scheduler),
      waiter{&on_life_ended},
      job{&start_life},
      parts_(std::move(parts)),
      node_(static_cast<node&>(*parts_->network)),
      site_(node_.site),
      pace_(site_.dice.one_of<duration>({100ns, 100ns, 500ns, 3us})),
      life_(live(app)) {
  as_worker([this](worker& here) { here.schedule(*this); });
  site_.hold(node_.rank(), site_.dice.up_to(20us));
  site_.rouse(node_.rank(), {});
}

process* process::running() noexcept { return stepping; }

void process::start_life(job& base, worker& here) noexcept {
  auto& self = static_cast<process&>(base);
  self.started_ = true;
  self.ended_ = self.life_.start(self, here) || self.ended_;
}

void process::on_life_ended(waiter& base, worker&, const operation_base*) noexcept {
  static_cast<process&>(base).ended_ = true;
}

task<> process::live(const simulated_application& app) {
  try {
    outcome_.status = co_await app(parts_->world);
    outcome_.end = simulated_rank::ending::returned;
  } catch (...) {
    outcome_.end = simulated_rank::ending::threw;
    outcome_.error = detail::outcome(std::current_exception()).message();
  }
  if (outcome_.status != 0) {
    parts_->note_failure();
  }
  leaving_ = true;
  last_news_ = site_.now();
  if (alive()) {
    co_await parts_->leave();
  }
}

std::size_t process::choose(std::size_t count) noexcept { return site_.dice.below(count); }

duration process::step_as_running() noexcept {
  stepping = this;
  const duration rest = step();
  stepping = nullptr;
  return rest;
}

bool process::advance() {
  const std::uint64_t news_before = node_.news_taken();
  duration rest = step_as_running();
  if (ended_) {
    node_.stop();
    return true;
  }
  const bool news = node_.news_taken() != news_before;
  steps_without_news_ = news ? 0 : steps_without_news_ + 1;
  last_news_ = news ? site_.now() : last_news_;
  // Leaving looks at the network on a timer, which must not hide that nothing will ever come.
  if (leaving_ && rest != 0ns && site_.now() - last_news_ > 2s) {
    rest = never;
  }
  // A rank that only spins slows down, or waiting out a timeout would take millions of steps.
  const auto weariness = static_cast<duration::rep>(steps_without_news_ / 1024);
  site_.hold(node_.rank(), site_.now() + site_.dice.around(pace_) + weariness * 100ns);
  site_.rouse(node_.rank(), std::min(site_.now() + std::min(rest, never), node_.next_news()));
  return news;
}

void process::hold(duration length) noexcept {
  // With several workers, another goes on polling.
  if (!current_worker()->threaded()) {
    busy_until_ = std::min(std::max(busy_until_, site_.now()) + std::min(length, never), never);
    site_.hold(node_.rank(), busy_until_);
    halt();
  }
}

void process::crash() {
  if (!alive()) {
    return;
  }
  // A crash while it leaves must not hide that its application had failed.
  if (!leaving_ || outcome_.status == 0) {
    outcome_ = {.end = simulated_rank::ending::crashed};
  }
  node_.stop();
}

simulated_rank process::outcome() const {
  simulated_rank whole = outcome_;
  whole.connections = node_.connections;
  whole.frames_sent = node_.frames_sent;
  return whole;
}

rank_state process::state() {
  rank_state seen;
  seen.rank = parts_->world.rank();
  seen.doing = activity::ended;
  if (alive()) {
    as_worker([&](worker& here) {
      parts_->messaging.check_events(here);  // It reads the clock, by which ages are told.
      seen = snapshot(*parts_, here);
    });
  }
  return seen;
}

bool process::unwind() {
  constexpr int most_steps = 1'000'000;
  if (!started_ || ended_) {
    return true;
  }
  as_worker([this](worker& here) { life_.cancel(here); });
  node_.isolate();
  for (int steps = 0; steps < most_steps && !ended_; ++steps) {
    step_as_running();
  }
  return ended_;
}

}  // namespace sim

task<> stay_busy(duration length) {
  if (sim::process* const rank = sim::process::running()) {
    rank->hold(length);
    co_await sleep_for(length);
  } else {
    std::this_thread::sleep_for(length);
  }
}

}  // namespace cofab::detail
