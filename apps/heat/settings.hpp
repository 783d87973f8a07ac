#pragma once

#include "plate.hpp"

#include <string>

namespace heat {

struct settings {
  plate whole{.rows = 400, .columns = 1160};
  int steps = 500;
  bool check = false;
  std::string picture = "heat.png";  ///< Empty for none.
};

/// Exits after printing the help, or what is wrong.
settings parse_command_line(int argc, char** argv);

}  // namespace heat
