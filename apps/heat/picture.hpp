#pragma once

#include "plate.hpp"

#include <span>
#include <string>

namespace heat {

/// Writes a PNG with a pixel for each cell, from black at `ambient` to white at the hottest.
void write_picture(const std::string& path, plate whole, std::span<const double> field);

}  // namespace heat
