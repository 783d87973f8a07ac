#pragma once

#include "cluster.hpp"

#include <asio/ip/tcp.hpp>
#include <cofab/cofab.hpp>

#include <cstddef>

namespace kv {

/// Answers a client's requests. It ends by throwing, once the client is gone or has been dropped.
cofab::task<> serve_client(asio::ip::tcp::socket& socket, cluster& shards, std::size_t max_request);

}  // namespace kv
