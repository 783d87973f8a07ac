#include "core/runtime_parts.hpp"
#include "core/settings.hpp"
#include "fabric/bootstrap/directory.hpp"

#include <cofab/result.hpp>
#include <cofab/runtime.hpp>

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdio>

namespace cofab {

rnr_policy rnr_in_force(const comm& group) {
  return detail::runtime_parts::of(group, "rnr_in_force")->network->rnr_in_force();
}

std::shared_ptr<void> registered_buffer::enter(const detail::comm_handle& group,
                                               std::span<const std::byte> memory) {
  const auto parts = detail::runtime_parts::of(group, "registered_buffer");
  if (memory.empty()) {
    return nullptr;
  }
  const auto registry = parts->network->registry();
  registry->add(memory);
  return {nullptr, [registry, memory](void*) { registry->remove(memory); }};
}

runtime::runtime(const options& settings) {
  const options valid = detail::validated(settings);
  parts_ = detail::runtime_parts::make(
      fabric::join_job(detail::network_settings_of(valid), fabric::find_directory), valid);
}

runtime::~runtime() {
  // A forked child shares the parent's sockets, and a task that calls exit cannot wait.
  if (parts_->process != getpid() || detail::current_worker() != nullptr) {
    alignas(decltype(parts_)) static std::array<std::byte, sizeof parts_> never_destroyed;
    new (never_destroyed.data()) std::shared_ptr(std::move(parts_));
    return;
  }
  block_on(parts_->leave());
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
    job->parts_->note_failure();
  }
  return status;
}

}  // namespace cofab
