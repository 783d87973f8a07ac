#pragma once

#include <cofab/rnr.hpp>

namespace cofab::command {

/// Prints the settings in force, the providers found, and which would be chosen and why.
int info();

void print_policy(const rnr_policy& policy);

}  // namespace cofab::command
