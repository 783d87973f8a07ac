#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace kv {

struct settings {
  std::string address = "127.0.0.1";
  std::uint16_t first_port = 6379;
  std::size_t max_request = std::size_t{1} << 20;
  int max_clients = 1000;
};

}  // namespace kv
