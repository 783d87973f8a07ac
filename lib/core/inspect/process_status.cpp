#include "core/inspect/process_status.hpp"

#include <fmt/core.h>

#include <fstream>
#include <sstream>

namespace cofab::detail {

process_status status_of(int process) {
  constexpr unsigned pf_exiting = 4;
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), line, '\0');
  // The command stands in brackets, and may hold anything.
  const std::size_t start = line.find('(');
  const std::size_t end = line.rfind(')');
  process_status status;
  if (end != std::string::npos && start < end) {
    status.command = line.substr(start + 1, end - start - 1);
    std::string skipped;  // The group, the session, the terminal and its group.
    unsigned flags = 0;
    std::istringstream(line.substr(end + 1)) >> status.state >> status.parent >> skipped >>
        skipped >> skipped >> skipped >> flags;
    status.exiting = (flags & pf_exiting) != 0;
  }
  return status;
}

}  // namespace cofab::detail
