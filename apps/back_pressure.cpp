// A fast producer meets a consumer that stalls, once for each way of dealing with that.
//
//   cofab run -n 3 cofab-back-pressure

#include <fmt/core.h>
#include <CLI/CLI.hpp>
#include <cofab/cofab.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <exception>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace {

using std::chrono::steady_clock;
using milliseconds = std::chrono::duration<double, std::milli>;

constexpr int producer = 0;
constexpr int consumer = 1;
constexpr int spare = 2;  // A consumer that never stalls.

constexpr cofab::tag item_tag{1};
constexpr std::span<const std::byte> no_more_items;

struct settings {
  std::size_t items = 10'000;
  int stall_ms = 300;
  int deadline_ms = 5;
};

struct item {
  std::size_t number = 0;
  std::array<std::byte, 4088> payload{};
};

/// The producer's items, and how sending them has gone.
class supply {
 public:
  supply(cofab::comm world, std::size_t items) : world_(std::move(world)), items_(items) {}

  [[nodiscard]] bool empty() const { return next_.number == items_; }
  [[nodiscard]] milliseconds longest_send() const { return longest_send_; }

  /// If this fails, the item was not delivered and is still the next.
  cofab::task<> send_next(int to) {
    const auto start = steady_clock::now();
    const cofab::result<> sent = co_await cofab::as_result(world_.send(to, item_tag, next_));
    longest_send_ = std::max(longest_send_, steady_clock::now() - start);
    sent.value();  // Throws a failure, now that it is timed.
    ++next_.number;
  }

 private:
  cofab::comm world_;
  std::size_t items_;
  item next_;
  steady_clock::duration longest_send_{};
};

// The policies.

cofab::task<> wait_in_send(cofab::comm, supply& items) {
  while (!items.empty()) {
    co_await items.send_next(consumer);
  }
}

cofab::task<> wait_until_ready(cofab::comm world, supply& items) {
  while (!items.empty()) {
    co_await world.ready(consumer);
    co_await items.send_next(consumer);
  }
}

cofab::task<> route_elsewhere(cofab::comm world, supply& items) {
  for (int to = consumer; !items.empty();) {
    const cofab::result<> sent = co_await cofab::as_result(items.send_next(to));
    if (sent.error() == cofab::errc::receiver_not_ready) {
      co_await world.ready(spare);
      to = spare;
    } else if (!sent) {
      std::rethrow_exception(sent.exception());
    } else if (to == spare && world.pressure(consumer).ready) {
      to = consumer;
    }
  }
}

struct policy {
  std::string_view name;
  std::string_view idea;
  cofab::task<> (*produce)(cofab::comm, supply&);
  bool has_deadline = false;
};

constexpr std::array policies{
    policy{"wait", "a send waits for room, however long that takes", wait_in_send},
    policy{"ready", "the producer awaits room first, so no item waits in a send", wait_until_ready},
    policy{"deadline", "a send fails fast, and items go to the spare", route_elsewhere, true},
};

// The cast.

/// Counts each item in `seen`, until there are no more.
cofab::task<> consume(cofab::comm world, std::vector<int>& seen, milliseconds stall) {
  for (item next;; stall = {}) {
    const cofab::status got = co_await world.recv(producer, item_tag, next);
    if (got.bytes == 0) {
      co_return;
    }
    ++seen.at(next.number);
    std::this_thread::sleep_for(stall);  // As if computing: it does not even poll.
  }
}

cofab::task<> produce(cofab::comm world, const policy& how, std::size_t count) {
  co_await cofab::when_all(world.connect(consumer), world.connect(spare));
  const cofab::rnr_policy rnr = cofab::rnr_in_force(world);
  fmt::print("{}: {}\n  over {}", how.name, how.idea, rnr.transport);
  if (rnr.retry && rnr.resend) {
    fmt::print("; NIC retries: {}; then resent by: {}", *rnr.retry, to_string(*rnr.resend));
  } else if (rnr.retry) {
    fmt::print("; NIC retries: for ever");
  }
  fmt::print("\n");
  std::fflush(stdout);

  supply items(world, count);
  const auto start = steady_clock::now();
  co_await how.produce(world, items);
  fmt::print("  sent {} items in {:.1f} ms; the longest send took {:.1f} ms\n", count,
             milliseconds(steady_clock::now() - start).count(), items.longest_send().count());

  for (const int peer : {consumer, spare}) {
    co_await world.bsend(peer, item_tag, no_more_items);  // Once buffered, it cannot expire.
  }
}

void print_counters(const cofab::comm& world, const std::vector<std::size_t>& received) {
  fmt::print("               items  not ready  resends     stalled\n");
  for (const int peer : {consumer, spare}) {
    const cofab::back_pressure counted = world.pressure(peer);
    fmt::print("  {:<8}  {:>8}  {:>9}  {:>7}  {:>7.1f} ms\n",
               peer == consumer ? "consumer" : "spare", received[static_cast<std::size_t>(peer)],
               counted.rnr_events, counted.resends, milliseconds(counted.stalled).count());
  }
}

cofab::task<int> app(cofab::comm world, const policy& how, const settings& chosen) {
  if (world.size() < 3) {
    fmt::print(stderr, "This demo takes three ranks. Try: cofab run -n 3 cofab-back-pressure\n");
    co_return 2;
  }
  std::vector<int> seen(chosen.items);
  if (world.rank() == producer) {
    co_await produce(world, how, chosen.items);
  } else if (world.rank() == consumer) {
    co_await consume(world, seen, milliseconds(chosen.stall_ms));
  } else if (world.rank() == spare) {
    co_await consume(world, seen, {});
  }

  const auto received_here = static_cast<std::size_t>(std::ranges::count(seen, 1));
  std::vector<std::size_t> received(static_cast<std::size_t>(world.size()));
  co_await world.gather(producer, received_here, received);
  co_await world.reduce(producer, seen, cofab::sum);
  if (world.rank() == producer) {
    print_counters(world, received);
    if (!std::ranges::all_of(seen, [](int times) { return times == 1; })) {
      throw std::runtime_error("an item was lost, or arrived twice");
    }
    fmt::print("  every item arrived exactly once\n\n");
  }
  co_return 0;
}

/// A deadline belongs to a runtime, so each policy gets one of its own.
int run(const policy& how, const settings& chosen) {
  cofab::options options;
  options.rnr.deadline.reset();
  if (how.has_deadline) {
    options.rnr.deadline = std::chrono::milliseconds(chosen.deadline_ms);
  }
  return cofab::run([&](cofab::comm world) { return app(world, how, chosen); }, options);
}

}  // namespace

int main(int argc, char** argv) {
  settings chosen;
  std::string only;
  const auto between = [](int low, int high) { return CLI::Range(low, high).description(""); };

  CLI::App cli("Shows what a sender can do about a receiver that is not ready.");
  cli.option_defaults()->always_capture_default();
  cli.add_option("--policy", only, "Show only this one")
      ->transform(CLI::IsMember({"wait", "ready", "deadline"}, CLI::ignore_case));
  cli.add_option("--items", chosen.items, "How many to send, of 4 KiB each")
      ->check(between(1, 100'000'000));
  cli.add_option("--stall", chosen.stall_ms, "How long the consumer stalls, in milliseconds")
      ->check(between(0, 3'600'000));
  cli.add_option("--deadline", chosen.deadline_ms, "For that policy, in milliseconds")
      ->check(between(1, 3'600'000));
  CLI11_PARSE(cli, argc, argv);

  try {
    for (const policy& how : policies) {
      if (!only.empty() && only != how.name) {
        continue;
      }
      if (const int status = run(how, chosen); status != 0) {
        return status;
      }
    }
    return 0;
  } catch (const cofab::error& bad_setting) {
    fmt::print(stderr, "cofab-back-pressure: {}\n", bad_setting.what());
    return 1;
  }
}
