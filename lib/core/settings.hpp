#pragma once

#include "fabric/network.hpp"

#include <cofab/options.hpp>

namespace cofab::detail {

/// `given` with its text tidied. Throws `invalid_argument`, naming the setting, if one is bad.
options validated(options given);

fabric::network_settings network_settings_of(const options& valid);

}  // namespace cofab::detail
