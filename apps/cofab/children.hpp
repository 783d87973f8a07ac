#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace cofab::command {

/// Makes this process the parent of any descendant whose own parent ends, so that none escapes.
void adopt_orphans();

/// The children not yet reaped. Their ids cannot be reused, so they are safe to signal.
[[nodiscard]] std::vector<pid_t> list_children();

/// Kills and reaps the children outside `spared_session`, then the orphans they leave, and so on.
void kill_children(pid_t spared_session = -1);

/// Completes a sentence about a process, such as "exited with status 3".
[[nodiscard]] std::string describe_end(int wait_status);

}  // namespace cofab::command
