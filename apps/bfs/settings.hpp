#pragma once

#include <cstdint>

namespace bfs {

struct settings {
  int scale = 18;        ///< The graph has 2^scale vertices.
  int edge_factor = 16;  ///< Edges per vertex.
  int searches = 8;
  std::uint32_t seed = 1;
};

/// Exits after printing the help, or what is wrong.
settings parse_command_line(int argc, char** argv);

}  // namespace bfs
