#include "protocol.hpp"
#include "roles.hpp"

#include <cofab/cofab.hpp>
#include <cofab/service.hpp>

#include <fmt/core.h>

#include <cstdio>
#include <vector>

namespace pages {
namespace {

using cofab::client_rank;

struct store {
  catalogue shape;
  std::vector<word> words;
};

/// Where the pages of `orders` lie, at one end or the other.
cofab::layout places(std::span<const order> orders, std::uint32_t order::* end, catalogue shape) {
  std::vector<std::size_t> offsets;
  offsets.reserve(orders.size());
  for (const order& each : orders) {
    offsets.push_back(each.*end * shape.words_per_page);
  }
  return cofab::layout::listed(std::move(offsets), shape.words_per_page);
}

/// It ends with an error: `peer_closed`, if all goes well.
cofab::task<> deliver(cofab::comm client, const store& stock) {
  co_await client.send(client_rank, catalogue_tag, stock.shape);
  const auto cache = co_await cofab::window<word>::allocate(client, 0);
  const auto access = co_await cache.lock(client_rank, cofab::lock_mode::shared);
  while (true) {
    const cofab::message request = co_await client.recv(client_rank, orders_tag);
    const std::span<const order> orders = request.as<order>();
    // An order that is out of range at either end makes the put fail.
    co_await access.put(client_rank, places(orders, &order::slot, stock.shape), stock.words,
                        places(orders, &order::page, stock.shape));
    co_await access.put_notify(client_rank, 0, std::span<const word>(), delivery_tag);
  }
}

cofab::task<> attend(cofab::comm client, const store& stock) {
  const auto ending = co_await cofab::as_result(deliver(client, stock));
  // A client is free to drop its window when it is done.
  if (ending.error() != cofab::errc::peer_closed && ending.error() != cofab::errc::epoch_aborted) {
    fmt::print(stderr, "lost a client: {}\n", ending.message());
  }
}

cofab::task<> accept_clients(cofab::scope& clients, cofab::listener door, const store& stock) {
  while (true) {
    const cofab::comm client = co_await door.accept();
    clients.spawn(attend(client, stock));
  }
}

}  // namespace

cofab::task<> serve(cofab::comm world, settings chosen) {
  const cofab::listener door = co_await cofab::listen(world, chosen.address, chosen.secret);
  store stock{{chosen.pages, chosen.page_size / sizeof(word)}, {}};
  stock.words.resize(stock.shape.pages * stock.shape.words_per_page);
  for (std::size_t index = 0; index < stock.words.size(); ++index) {
    stock.words[index] = content_at(index);
  }
  fmt::print("serving {} pages of {} bytes at {}\n", chosen.pages, chosen.page_size,
             door.address());
  std::fflush(stdout);
  co_await cofab::with_scope(accept_clients, door, std::cref(stock));
}

}  // namespace pages
