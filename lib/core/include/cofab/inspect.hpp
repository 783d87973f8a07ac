#pragma once

#include <cofab/comm.hpp>
#include <cofab/report.hpp>
#include <cofab/task.hpp>

namespace cofab {

/// How long a report waits for the next answer before it takes the silent ranks to be computing.
inline constexpr std::chrono::milliseconds default_patience{500};

// Any task of the runtime, or any plain thread, may call these two. They throw `invalid_argument`
// if the runtime of `group` is gone. They concern the whole rank, whatever communicator is given.

[[nodiscard]] counters counters_of(const comm& group);
[[nodiscard]] rank_state inspect_rank(const comm& group);

/// Yields the report on all ranks of this job that run on this host. It is no collective: the
/// others answer by themselves. Cancelling ends the wait at once.
task<job_report> inspect_job(comm group, std::chrono::nanoseconds patience = default_patience);

/// The report on the job that `process` is a rank of, or has started. It blocks the thread, needs
/// no runtime, and sees only this user's jobs on this host. Throws `invalid_argument` unless there
/// is exactly one such job.
[[nodiscard]] job_report inspect_process(int process,
                                         std::chrono::nanoseconds patience = default_patience);

/// Its members under their own names, with times in seconds. In a file name, bytes that are not
/// UTF-8 become U+FFFD.
[[nodiscard]] std::string to_json(const job_report& report);

}  // namespace cofab
