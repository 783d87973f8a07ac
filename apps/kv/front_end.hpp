#pragma once

#include "cluster.hpp"
#include "settings.hpp"

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <cofab/cofab.hpp>

#include <atomic>

namespace kv {

/// This rank's listening socket.
class front_end {
 public:
  /// Throws if the address cannot be listened on.
  front_end(asio::io_context& io, cluster& shards, const settings& chosen);

  /// Such as "127.0.0.1:6379".
  [[nodiscard]] std::string address() const;

  /// Spawns a task in `service` for each client, until cancelled.
  cofab::task<> accept_clients(cofab::scope& service);

 private:
  cofab::task<> attend(asio::ip::tcp::socket socket);

  asio::ip::tcp::acceptor acceptor_;
  cluster& shards_;
  const settings& settings_;
  std::atomic<int> clients_ = 0;
};

}  // namespace kv
