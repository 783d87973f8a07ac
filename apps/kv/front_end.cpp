#include "front_end.hpp"

#include "client.hpp"
#include "resp.hpp"

#include <fmt/core.h>
#include <fmt/ostream.h>
#include <cofab/asio.hpp>

#include <chrono>
#include <stdexcept>
#include <utility>

namespace kv {
namespace {

using namespace std::chrono_literals;
using asio::ip::tcp;

tcp::acceptor listen(asio::io_context& io, const settings& chosen, int rank) {
  const int port = chosen.first_port == 0 ? 0 : chosen.first_port + rank;
  try {
    if (!std::in_range<std::uint16_t>(port)) {
      throw std::out_of_range("there is no such port");
    }
    return {io, {asio::ip::make_address(chosen.address), static_cast<std::uint16_t>(port)}};
  } catch (const std::exception& failure) {
    throw std::runtime_error(
        fmt::format("cannot listen on {} port {}: {}", chosen.address, port, failure.what()));
  }
}

/// A new socket has room for one line, so this never blocks.
void turn_away(tcp::socket& socket) {
  const std::string reply = resp::error("max number of clients reached");
  asio::error_code ignored;
  std::ignore = socket.write_some(asio::buffer(reply), ignored);
}

}  // namespace

front_end::front_end(asio::io_context& io, cluster& shards, const settings& chosen)
    : acceptor_(listen(io, chosen, shards.rank())), shards_(shards), settings_(chosen) {}

std::string front_end::address() const {
  return fmt::format("{}", fmt::streamed(acceptor_.local_endpoint()));
}

cofab::task<> front_end::accept_clients(cofab::scope& service) {
  while (true) {
    auto accepted = co_await cofab::as_result(acceptor_.async_accept(cofab::use_task));
    if (!accepted) {
      co_await cofab::sleep_for(50ms);  // Out of descriptors, most likely, until a client leaves.
    } else if (clients_ >= settings_.max_clients) {
      turn_away(*accepted);
    } else {
      ++clients_;
      service.spawn(attend(std::move(*accepted)));
    }
  }
}

cofab::task<> front_end::attend(tcp::socket socket) {
  // However this client ends, the others carry on.
  [[maybe_unused]] const auto ending =
      co_await cofab::as_result(serve_client(socket, shards_, settings_.max_request));
  --clients_;
}

}  // namespace kv
