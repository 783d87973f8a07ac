#pragma once

namespace cofab::command {

/// Prints the settings in force, the providers found, and which would be chosen and why.
int info();

}  // namespace cofab::command
