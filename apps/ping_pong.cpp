// Bounces messages between ranks 0 and 1, and prints latency and bandwidth by size.
//
//   cofab run -n 2 cofab-ping-pong

#include <fmt/format.h>
#include <CLI/CLI.hpp>
#include <cofab/cofab.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using namespace std::chrono_literals;
using seconds = std::chrono::duration<double>;

constexpr int pinger = 0;
constexpr int ponger = 1;

constexpr cofab::tag plan_tag{1};
constexpr cofab::tag ball_tag{2};

/// What the pinger will send next. A rally of no round trips ends the game.
struct rally {
  std::size_t bytes = 0;
  std::size_t round_trips = 0;
};

/// Returns every message to its sender.
cofab::task<> pong(cofab::comm world) {
  std::vector<std::byte> ball;
  while (true) {
    rally next;
    co_await world.recv(pinger, plan_tag, next);
    if (next.round_trips == 0) {
      co_return;
    }
    ball.resize(next.bytes);
    for (std::size_t i = 0; i < next.round_trips; ++i) {
      co_await world.recv(pinger, ball_tag, ball);
      co_await world.send(pinger, ball_tag, ball);
    }
  }
}

/// Times some round trips, and checks that the ball came back as it left.
cofab::task<seconds> play(cofab::comm world, std::span<const std::byte> ball,
                          std::size_t round_trips) {
  std::vector<std::byte> returned(ball.size());
  const rally next{.bytes = ball.size(), .round_trips = round_trips};
  co_await world.send(ponger, plan_tag, next);

  const auto start = std::chrono::steady_clock::now();
  for (std::size_t i = 0; i < round_trips; ++i) {
    co_await world.send(ponger, ball_tag, ball);
    co_await world.recv(ponger, ball_tag, returned);
  }
  const seconds elapsed = std::chrono::steady_clock::now() - start;

  if (!std::ranges::equal(ball, returned)) {
    throw std::runtime_error(fmt::format("a message of {} bytes came back changed", ball.size()));
  }
  co_return elapsed;
}

std::vector<std::byte> random_bytes(std::size_t count) {
  std::minstd_rand random(std::random_device{}());
  std::vector<std::byte> bytes(count);
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
  return bytes;
}

/// Doubles the rally until it is long enough to trust. The shorter ones are the warm-up.
cofab::task<seconds> one_way_time(cofab::comm world, std::size_t bytes) {
  const std::vector<std::byte> ball = random_bytes(bytes);
  for (std::size_t round_trips = 1;; round_trips *= 2) {
    const seconds elapsed = co_await play(world, ball, round_trips);
    if (elapsed >= 25ms && round_trips > 1) {
      co_return elapsed / (2 * round_trips);
    }
  }
}

std::string format_size(std::size_t bytes) {
  constexpr std::size_t kib = 1024;
  constexpr std::size_t mib = 1024 * kib;
  if (bytes >= mib) {
    return fmt::format("{} MiB", bytes / mib);
  }
  if (bytes >= kib) {
    return fmt::format("{} KiB", bytes / kib);
  }
  return fmt::format("{} B", bytes);
}

/// Measures 0 bytes, then each power of two, and prints a line for each.
cofab::task<> ping(cofab::comm world, std::size_t max_size) {
  co_await world.connect(ponger);
  fmt::print("Ping-pong between ranks {} and {} over {}\n\n", pinger, ponger,
             world.transport(ponger));
  fmt::print("{:>8}  {:>14}  {:>14}\n", "size", "one way", "bandwidth");

  for (std::size_t bytes = 0; bytes <= max_size; bytes = std::max<std::size_t>(1, 2 * bytes)) {
    const seconds time = co_await one_way_time(world, bytes);
    fmt::print("{:>8}  {:>11.3f} µs  {:>9.1f} MB/s\n", format_size(bytes), time / 1us,
               static_cast<double>(bytes) / (time / 1us));
    std::fflush(stdout);
  }

  const rally game_over;
  co_await world.send(ponger, plan_tag, game_over);
}

cofab::task<int> app(cofab::comm world, std::size_t max_size) {
  if (world.size() < 2) {
    fmt::print(stderr, "Ping-pong takes two ranks. Try: cofab run -n 2 cofab-ping-pong\n");
    co_return 2;
  }
  if (world.rank() == pinger) {
    co_await ping(world, max_size);
  } else if (world.rank() == ponger) {
    co_await pong(world);
  }
  co_return 0;  // Any further ranks have nothing to do.
}

}  // namespace

int main(int argc, char** argv) {
  std::size_t max_size = std::size_t{4} << 20;

  CLI::App cli("Prints the one-way latency and the bandwidth between two ranks, by message size.");
  cli.add_option("--max-size", max_size, "The largest message, such as 64KiB (default: 4MiB)")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false))
      ->check(CLI::Range(std::size_t{0}, std::size_t{1} << 40).description(""));
  CLI11_PARSE(cli, argc, argv);

  return cofab::run([&](cofab::comm world) { return app(world, max_size); });
}
