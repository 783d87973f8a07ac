#pragma once

#include <sys/types.h>

#include <csignal>

#include "run.hpp"
#include "spawn.hpp"

namespace cofab::command {

/// The supervisor's work: starts the ranks, sees them and all their descendants to the end, and
/// returns the job's status. It acts on `signals`, and kills the job if `launcher`, its parent,
/// dies.
int run_job(const run_options& options, const inheritance& original, sigset_t signals,
            pid_t launcher);

}  // namespace cofab::command
