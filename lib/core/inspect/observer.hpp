#pragma once

#include "core/runtime_parts.hpp"

namespace cofab::detail {

/// Joins a job as a real process: with the endpoint for inquiries, the report after
/// `hang_timeout` and the trace, as far as `valid` asks for them.
std::shared_ptr<runtime_parts> join_observed(const options& valid,
                                             const fabric::directory_maker& make);

}  // namespace cofab::detail
