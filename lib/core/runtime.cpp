#include "core/inspect/observer.hpp"
#include "core/runtime_parts.hpp"
#include "core/settings.hpp"
#include "fabric/bootstrap/gathering.hpp"
#include "fabric/wire.hpp"

#include <cofab/result.hpp>
#include <cofab/runtime.hpp>

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace cofab {
namespace {

std::shared_ptr<detail::runtime_parts> join(const options& settings,
                                            const fabric::directory_maker& make) {
  return detail::join_observed(detail::validated(settings), make);
}

/// Gathers texts through an exchange that takes one size.
std::vector<std::string> gather_texts(const process_group::all_gather& exchange, std::size_t size,
                                      const std::string& mine) {
  using slot = fabric::fixed_text<fabric::directory::longest_address>;
  std::vector<slot> slots(size);
  exchange(fabric::bytes_of(slot(mine)), std::as_writable_bytes(std::span(slots)));
  std::vector<std::string> texts(size);
  std::ranges::transform(slots, texts.begin(), &slot::str);
  return texts;
}

}  // namespace

process_group::process_group(int rank, int size, all_gather exchange)
    : rank_(rank), size_(size), exchange_(std::move(exchange)) {
  if (rank < 0 || rank >= size) {
    throw error(errc::invalid_argument,
                fmt::format("process_group: there is no rank {} among {}", rank, size));
  }
  if (!exchange_) {
    throw error(errc::invalid_argument, "process_group: the exchange is empty");
  }
}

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

runtime::runtime(const options& settings) : parts_(join(settings, fabric::find_directory)) {}

runtime::runtime(const process_group& members) { join_group(members, nullptr); }

runtime::runtime(const process_group& members, const options& settings) {
  join_group(members, &settings);
}

void runtime::join_group(const process_group& members, const options* settings) {
  const auto size = static_cast<fabric::peer_id>(members.size_);
  // Made first, so that the others hear of a failure in any later step.
  auto start =
      std::make_shared<fabric::gathering>(static_cast<fabric::peer_id>(members.rank_), size,
                                          std::bind_front(gather_texts, members.exchange_, size));
  const auto make = [&](fabric::reactor& events, const fabric::network_settings&) {
    return fabric::join_gathering(events, std::move(start), "");
  };
  parts_ = join(settings != nullptr ? *settings : options{}, make);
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
