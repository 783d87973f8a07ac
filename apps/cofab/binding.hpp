#pragma once

#include <vector>

namespace cofab::command {

/// Processors, in the form that `sched_setaffinity` takes. Empty means no binding.
using cpu_mask = std::vector<unsigned long>;

/// One mask per rank: equal, disjoint shares of the cores that this process may use. All are empty
/// if a share would have fewer cores than a rank has workers.
[[nodiscard]] std::vector<cpu_mask> share_cores(int ranks);

}  // namespace cofab::command
