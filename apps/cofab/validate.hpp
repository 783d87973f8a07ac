#pragma once

#include <string>
#include <vector>

namespace cofab::command {

/// `cofab validate`: runs two ranks on this host through the provider that the settings name, or
/// else through each EFA fabric, and returns 0 if all checks pass.
int validate();

/// The part of one of those ranks, on each of these providers in turn.
int validate_as_rank(const std::vector<std::string>& providers);

}  // namespace cofab::command
