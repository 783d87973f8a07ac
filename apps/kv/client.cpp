#include "client.hpp"

#include "batch.hpp"
#include "buffers.hpp"
#include "commands.hpp"
#include "request_reader.hpp"
#include "resp.hpp"

#include <fmt/core.h>
#include <asio/write.hpp>
#include <cofab/asio.hpp>

#include <array>
#include <chrono>

namespace kv {
namespace {

using namespace std::chrono_literals;
using asio::ip::tcp;

/// Moves every whole request into `work`. False if the client has broken the protocol.
bool collect(request_reader& requests, batch& work) {
  try {
    while (const auto words = requests.next()) {
      add_command(work, *words);
    }
    return true;
  } catch (const resp::protocol_error& broken) {
    work.add_reply(resp::error(fmt::format("Protocol error: {}", broken.what())));
    return false;
  }
}

cofab::task<> discard_input(tcp::socket& socket) {
  std::array<char, 4096> ignored{};
  while (true) {
    co_await socket.async_read_some(asio::buffer(ignored), cofab::use_task);
  }
}

}  // namespace

cofab::task<> serve_client(tcp::socket& socket, cluster& shards, std::size_t max_request) {
  socket.set_option(tcp::no_delay(true));
  socket.set_option(tcp::socket::keep_alive(true));
  request_reader requests(max_request);
  batch work(shards);
  std::string replies;

  for (bool well_formed = true; well_formed;) {
    const std::span<char> space = requests.space();
    const std::size_t bytes =
        co_await socket.async_read_some(asio::buffer(space.data(), space.size()), cofab::use_task);
    requests.commit(bytes);
    well_formed = collect(requests, work);

    // Nothing more is read or fetched during a write, so a client that does not read just waits.
    while (!work.empty()) {
      co_await work.advance(replies);
      co_await asio::async_write(socket, asio::buffer(replies), cofab::use_task);
      recycle(replies);
    }
  }

  // Closing with unread input would reset the connection, and could lose the last replies.
  socket.shutdown(tcp::socket::shutdown_send);
  co_await cofab::with_timeout(discard_input(socket), 5s);
}

}  // namespace kv
