#include "core/engine/engine.hpp"
#include "core/settings.hpp"

#include <cofab/result.hpp>
#include <cofab/runtime.hpp>
#include <cofab/sleep.hpp>

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace cofab {
namespace {

using namespace std::chrono_literals;

/// A rank that has failed should end the job, not wait for a busy peer to take its last messages.
constexpr detail::duration patience_after_failure = 1s;

task<> leave_job(detail::engine& messaging, detail::duration patience) {
  messaging.leave(*detail::current_worker());
  const detail::duration start = messaging.now();
  for (detail::duration waited{};
       !messaging.has_left(*detail::current_worker()) && waited < patience;
       waited = messaging.now() - start) {
    co_await sleep_for(std::clamp<detail::duration>(waited / 4, 20us, 20ms));
  }
}

}  // namespace

struct detail::runtime_parts {
  explicit runtime_parts(const options& valid)
      : network(fabric::join_job(detail::network_settings_of(valid))),
        messaging(*network),
        scheduler(messaging, static_cast<std::size_t>(valid.workers)) {}

  // The engine holds registrations with the network, so it goes first.
  std::unique_ptr<fabric::network> network;
  detail::engine messaging;
  detail::executor scheduler;
  comm world;
  pid_t process = getpid();
  detail::duration patience = detail::duration::max();
};

namespace {

std::shared_ptr<fabric::network> network_of(const detail::comm_handle& group, const char* caller) {
  const auto parts =
      std::static_pointer_cast<detail::runtime_parts>(group.state()->runtime_lifetime.lock());
  if (!parts) {
    throw error(errc::invalid_argument, fmt::format("{}: the communicator has no runtime", caller));
  }
  return {parts, parts->network.get()};
}

}  // namespace

rnr_policy rnr_in_force(const comm& group) {
  return network_of(group, "rnr_in_force")->rnr_in_force();
}

std::shared_ptr<void> registered_buffer::enter(const detail::comm_handle& group,
                                               std::span<const std::byte> memory) {
  const auto network = network_of(group, "registered_buffer");
  if (memory.empty()) {
    return nullptr;
  }
  const auto registry = network->registry();
  registry->add(memory);
  return {nullptr, [registry, memory](void*) { registry->remove(memory); }};
}

runtime::runtime(const options& settings)
    : parts_(std::make_shared<detail::runtime_parts>(detail::validated(settings))) {
  auto world = std::make_shared<detail::comm_state>();
  world->home = &parts_->scheduler;
  world->runtime_lifetime = parts_;
  world->rank = static_cast<int>(parts_->network->rank());
  world->size = static_cast<int>(parts_->network->size());
  for (std::uint32_t peer = 0; peer < parts_->network->size(); ++peer) {
    world->members.push_back({peer, 0});
  }
  parts_->world = comm(std::move(world));
}

runtime::~runtime() {
  // A forked child shares the parent's sockets, and a task that calls exit cannot wait.
  if (parts_->process != getpid() || detail::current_worker() != nullptr) {
    alignas(decltype(parts_)) static std::array<std::byte, sizeof parts_> never_destroyed;
    new (never_destroyed.data()) std::shared_ptr(std::move(parts_));
    return;
  }
  block_on(leave_job(parts_->messaging, parts_->patience));
}

comm runtime::world() const noexcept { return parts_->world; }

detail::executor& runtime::executor() const noexcept { return parts_->scheduler; }

std::shared_ptr<detail::executor> runtime::share_executor() const noexcept {
  return {parts_, &parts_->scheduler};
}

int detail::run_application(const options* settings, const application& app) noexcept {
  std::optional<runtime> job;
  int status = 1;
  try {
    status = app(job.emplace(settings != nullptr ? *settings : options{}));
  } catch (...) {
    const std::string rank = job ? fmt::format("rank {}: ", job->world().rank()) : "";
    const std::string line =
        fmt::format("cofab: {}{}\n", rank, outcome(std::current_exception()).message());
    std::fputs(line.c_str(), stderr);
  }
  if (job && status != 0) {
    job->parts_->patience = patience_after_failure;
  }
  return status;
}

}  // namespace cofab
