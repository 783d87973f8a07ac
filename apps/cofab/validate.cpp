#include "validate.hpp"

#include "core/settings.hpp"
#include "fabric/ofi/efa.hpp"
#include "info.hpp"
#include "run.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <cofab/cofab.hpp>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <thread>

namespace cofab::command {
namespace {

using namespace std::chrono_literals;
using words = std::vector<std::uint64_t>;

constexpr tag label{1};
constexpr std::size_t most_words = std::size_t{2} << 20;

void require(bool holds, const char* complaint) {
  if (!holds) {
    throw std::runtime_error(complaint);
  }
}

/// Swaps numbers that depend on the rank, the round and their place.
task<> swap_and_compare(comm world, std::span<std::uint64_t> out, std::span<std::uint64_t> in,
                        std::uint64_t round) {
  const int peer = 1 - world.rank();
  const auto first_of = [round](int rank) {
    return (2 * round + static_cast<std::uint64_t>(rank) + 1) << 32;
  };
  std::iota(out.begin(), out.end(), first_of(world.rank()));
  co_await when_all(world.send(peer, label, out), world.recv(peer, label, in));
  std::iota(out.begin(), out.end(), first_of(peer));
  require(std::ranges::equal(in, out), "the data arrived changed");
}

// Each check returns what it has to remark.

task<std::string> check_sizes(comm world) {
  for (std::size_t count = 0; count <= most_words; count = std::max<std::size_t>(1, 2 * count)) {
    words out(count);
    words in(count);
    co_await swap_and_compare(world, out, in, count);
  }
  co_return "";
}

task<std::string> check_registered(comm world) {
  words both(most_words);
  const registered_buffer kept(world, both);
  const std::span all(both);
  for (std::size_t round = 0; round < 8; ++round) {
    const std::size_t count = most_words / 2 - round;
    co_await swap_and_compare(world, all.first(count), all.last(count), round);
  }
  co_return "";
}

task<std::string> check_window(comm world) {
  const int peer = 1 - world.rank();
  words out(most_words);
  words in(most_words);
  std::iota(out.begin(), out.end(), world.rank() + 1);
  auto win = co_await window<std::uint64_t>::allocate(world, most_words);
  auto epoch = co_await win.fence();
  co_await epoch.put(peer, 0, out);
  co_await epoch.next();
  co_await epoch.get(peer, 0, in);
  co_await epoch.close();
  co_await win.close();
  require(in == out, "a get did not return what had been put");
  co_return "";
}

/// More packets than the provider has buffers, for a receiver that does not poll.
task<std::string> check_stalled_receiver(comm world) {
  const back_pressure before = world.pressure(1);
  if (world.rank() == 1) {
    std::this_thread::sleep_for(500ms);
  }
  for (std::uint64_t i = 0; i < 20'000; ++i) {
    std::uint64_t value = i;
    if (world.rank() == 0) {
      co_await world.send(1, label, value);
    } else {
      co_await world.recv(0, label, value);
      require(value == i, "a message was lost, repeated or overtaken");
    }
  }
  const back_pressure after = world.pressure(1);
  co_return fmt::format(" ({} RNR events seen, {} resends by cofab)",
                        after.rnr_events - before.rnr_events, after.resends - before.resends);
}

task<std::string> check_fork(comm world) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::_exit(0);
  }
  int status = -1;
  require(child > 0 && ::waitpid(child, &status, 0) == child && status == 0, "the child failed");
  co_return co_await check_sizes(world);
}

struct check {
  const char* name;
  task<std::string> (*body)(comm);
};

constexpr std::array checks{
    check{"messages of 0 B to 16 MiB", check_sizes}, check{"a registered buffer", check_registered},
    check{"a window", check_window}, check{"a stalled receiver", check_stalled_receiver},
    check{"a fork", check_fork}};

task<int> run_checks(comm world) {
  const bool reports = world.rank() == 0;
  co_await with_timeout(world.connect(1 - world.rank()), 60s);
  if (reports) {
    print_policy(rnr_in_force(world));
  }
  for (const check& each : checks) {
    std::fflush(stdout);
    const result<std::string> ended = co_await as_result(with_timeout(each.body(world), 60s));
    if (!ended) {
      fmt::print("  FAILED  {}: rank {}: {}\n", each.name, world.rank(), ended.message());
      co_return 1;
    }
    co_await with_timeout(world.barrier(), 60s);
    if (reports) {
      fmt::print("  ok      {}{}\n", each.name, *ended);
    }
  }
  co_return 0;
}

std::vector<std::string> providers_to_validate() {
  fabric::network_settings settings = detail::network_settings_of(detail::validated({}));
  if (!settings.provider.empty()) {
    return {settings.provider};
  }
  settings.provider = "efa";
  fabric::efa::prepare_environment(settings);
  std::vector<std::string> names;
  for (const fabric::provider& each : fabric::find_providers()) {
    if (each.is_efa() && std::ranges::count(names, each.name()) == 0) {
      names.push_back(each.name());
    }
  }
  if (names.empty()) {
    throw std::runtime_error(fmt::format(
        "libfabric {} finds no EFA device; to validate another provider, set COFAB_PROVIDER",
        fabric::ofi::library_version()));
  }
  return names;
}

}  // namespace

int validate() {
  run_options job{
      .ranks = 2,
      .program = {std::filesystem::read_symlink("/proc/self/exe"), "validate", "--as-rank"}};
  std::ranges::copy(providers_to_validate(), std::back_inserter(job.program));
  const int status = run(job);
  fmt::print("\n{}\n", status == 0 ? "All checks passed." : "Validation failed.");
  return status;
}

int validate_as_rank(const std::vector<std::string>& providers) {
  for (const std::string& name : providers) {
    options settings{.provider = name, .shared_memory = false};
    // A policy that gives up would do so on the stalled receiver.
    settings.rnr.deadline.reset();
    if (settings.rnr.resend == rnr_resend::none) {
      settings.rnr.resend = rnr_resend::provider;
    }
    if (const int status = cofab::run(run_checks, settings); status != 0) {
      return status;
    }
  }
  return 0;
}

}  // namespace cofab::command
