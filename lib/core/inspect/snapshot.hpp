#pragma once

#include "core/runtime_parts.hpp"

#include <cofab/report.hpp>

namespace cofab::detail {

/// What a rank is doing and waiting for. `here` is one of its workers, and is in no task.
/// It uses no socket or thread, and no clock but the driver's.
rank_state snapshot(runtime_parts& parts, worker& here);

/// The same, and its counters alone, for a caller that is inside the engine.
rank_state snapshot_inside(runtime_parts& parts);
counters counters_inside(runtime_parts& parts);

}  // namespace cofab::detail
