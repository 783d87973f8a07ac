#pragma once

#include <string>

namespace cofab::command {

/// `cofab merge-trace`: joins the ranks' files in `directory`, and returns the exit status. An
/// empty `output` means trace.json there.
int merge_trace(const std::string& directory, const std::string& output);

}  // namespace cofab::command
