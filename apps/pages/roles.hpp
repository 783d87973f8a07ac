#pragma once

#include <cofab/comm.hpp>
#include <cofab/task.hpp>

#include <string>

namespace pages {

struct settings {
  std::string address = "127.0.0.1:7420";
  std::string secret;

  // For the server.
  std::uint32_t pages = 1024;
  std::size_t page_size = 256 << 10;

  // For the client.
  std::uint32_t batch = 64;
  std::uint32_t rounds = 50;
};

/// Serves until the process is ended.
cofab::task<> serve(cofab::comm world, settings chosen);

/// Fetches random pages, checks them, and prints how long that took.
cofab::task<> fetch(cofab::comm world, settings chosen);

}  // namespace pages
