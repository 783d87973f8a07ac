#include "protocol.hpp"
#include "roles.hpp"

#include <cofab/cofab.hpp>
#include <cofab/service.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <vector>

namespace pages {
namespace {

using cofab::server_rank;
using clock = std::chrono::steady_clock;
using milliseconds = std::chrono::duration<double, std::milli>;

/// A random page for each slot, in random order.
std::vector<order> draw_orders(std::uint32_t slots, catalogue shape, std::mt19937& random) {
  std::vector<order> orders(slots);
  for (std::uint32_t slot = 0; slot < slots; ++slot) {
    orders[slot] = {static_cast<std::uint32_t>(random() % shape.pages), slot};
  }
  std::ranges::shuffle(orders, random);
  return orders;
}

void check(std::span<const word> cache, std::span<const order> orders, catalogue shape) {
  const std::size_t length = shape.words_per_page;
  for (const auto [page, slot] : orders) {
    for (std::size_t index = 0; index < length; ++index) {
      if (cache[slot * length + index] != content_at(page * length + index)) {
        throw std::runtime_error(fmt::format("page {} has come wrong, at word {}", page, index));
      }
    }
  }
}

}  // namespace

cofab::task<> fetch(cofab::comm world, settings chosen) {
  const auto start = clock::now();
  const cofab::comm server = co_await cofab::connect(world, chosen.address, chosen.secret);
  fmt::print("connected in {:.2f} ms, through {}\n", milliseconds(clock::now() - start).count(),
             server.transport(server_rank));
  std::fflush(stdout);

  catalogue shape;
  co_await server.recv(server_rank, catalogue_tag, shape);
  const auto cache =
      co_await cofab::window<word>::allocate(server, chosen.batch * shape.words_per_page);

  std::mt19937 random(std::random_device{}());
  std::vector<milliseconds> times;
  for (std::uint32_t round = 0; round < chosen.rounds; ++round) {
    const std::vector<order> orders = draw_orders(chosen.batch, shape, random);
    const auto asked = clock::now();
    co_await server.send(server_rank, orders_tag, orders);
    co_await cache.wait_notify(server_rank, delivery_tag);
    times.emplace_back(clock::now() - asked);
    check(cache.local(), orders, shape);
  }

  std::ranges::sort(times);
  const double median = times[times.size() / 2].count();
  fmt::print("{} batches of {} pages were right; the median took {:.3f} ms, which is {:.2f} GB/s\n",
             chosen.rounds, chosen.batch, median,
             static_cast<double>(cache.local().size_bytes()) / median / 1e6);
}

}  // namespace pages
