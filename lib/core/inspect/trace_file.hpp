#pragma once

#include "fabric/posix.hpp"
#include "sched/driver.hpp"
#include "sched/tracer.hpp"

#include <cofab/options.hpp>

#include <unistd.h>

#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

namespace cofab::detail {

/// One rank's timeline, in the JSON Trace Event Format with one event on each line. The first names
/// the job and the clock. Events gather in a buffer of fixed size, and the file can be read at any
/// time, since the format allows its closing bracket to be missing.
class trace_file final : public tracer {
 public:
  /// Throws `invalid_argument` if the file cannot be made.
  trace_file(const options& valid, std::uint64_t job, int rank, const driver& clock);
  ~trace_file();

  trace_file(const trace_file&) = delete;
  trace_file& operator=(const trace_file&) = delete;

  void record(const worker& here, const trace_event& event) noexcept override;
  void flush(const worker& here) noexcept override;

 private:
  struct entry {
    trace_event event;
    std::size_t worker_number;
  };

  /// `exit` destroys no runtime that is on a stack.
  static void write_all_at_exit() noexcept;

  void empty_buffer(const worker& here);
  void write_entries();
  void append(const entry& next);
  void append_details(const trace_event& event);
  const std::string& quoted(std::string_view text);
  void write_text() noexcept;

  const driver& clock_;
  std::string path_;
  fabric::unique_fd file_;
  /// A forked child has a copy of the buffer, and must not write it too.
  pid_t writer_ = getpid();
  int rank_;
  /// Its number in the trace, and that of its first worker.
  std::size_t process_;

  std::mutex mutex_;
  std::size_t room_;
  bool ended_ = false;
  std::vector<entry> entries_;
  std::string text_;
  /// The names of functions and files, by address.
  std::unordered_map<const char*, std::string> quoted_;
};

}  // namespace cofab::detail
