#include "core/runtime_parts.hpp"

#include <cofab/sleep.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace cofab::detail {

using namespace std::chrono_literals;

runtime_parts::runtime_parts(std::unique_ptr<fabric::network> joined, const options& valid)
    : network(std::move(joined)),
      messaging(*network),
      scheduler(messaging, static_cast<std::size_t>(valid.workers)) {}

std::shared_ptr<runtime_parts> runtime_parts::make(std::unique_ptr<fabric::network> joined,
                                                   const options& valid) {
  auto parts = std::make_shared<runtime_parts>(std::move(joined), valid);
  auto world = std::make_shared<comm_state>();
  world->home = &parts->scheduler;
  world->runtime_lifetime = parts;
  world->rank = static_cast<int>(parts->network->rank());
  world->size = static_cast<int>(parts->network->size());
  for (std::uint32_t peer = 0; peer < parts->network->size(); ++peer) {
    world->members.push_back({peer, 0});
  }
  parts->messaging.enrol(world, parts->scheduler.first_worker());
  parts->world = comm(std::move(world));
  return parts;
}

std::shared_ptr<runtime_parts> runtime_parts::of(const comm_handle& group, const char* caller) {
  auto parts = std::static_pointer_cast<runtime_parts>(group.state()->runtime_lifetime.lock());
  if (!parts) {
    throw error(errc::invalid_argument, fmt::format("{}: the communicator has no runtime", caller));
  }
  return parts;
}

task<> runtime_parts::leave() {
  const duration start = messaging.now();
  for (duration waited{}; !messaging.leave(*current_worker()) && waited < patience;
       waited = messaging.now() - start) {
    co_await sleep_for(std::clamp<duration>(waited / 4, 20us, 20ms));
  }
}

}  // namespace cofab::detail
