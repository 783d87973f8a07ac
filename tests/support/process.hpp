#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace cofab::test {

struct command {
  std::vector<std::string> arguments{};    ///< The first is looked up in PATH.
  std::vector<std::string> environment{};  ///< NAME=value, added to ours or replacing.
  std::string input{};
  std::chrono::seconds deadline{60};
  std::string terminal{};  ///< If set, the device that is standard input and controlling terminal.
};

struct outcome {
  int status = 0;  ///< 128 + the signal, if one ended the process.
  std::string out{};
  std::string err{};
  bool timed_out = false;
};

/// A running command, in a session of its own and with default signal handling. Its input and
/// output move only during a wait. The deadline and the destructor kill its process group.
class process {
 public:
  explicit process(command what);
  ~process();
  process(const process&) = delete;
  process& operator=(const process&) = delete;

  [[nodiscard]] pid_t pid() const noexcept { return pid_; }
  [[nodiscard]] const outcome& so_far() const noexcept { return outcome_; }

  void signal(int number) const;

  /// Waits for `text` to appear that many times. False if the output or the time ends first.
  [[nodiscard]] bool wait_for_out(std::string_view text, int times = 1);
  [[nodiscard]] bool wait_for_err(std::string_view text, int times = 1);

  /// Leaves standard output unread, as a stalled reader would, or reads it again.
  void stall_out(bool stalled) noexcept { out_stalled_ = stalled; }
  void close_out() noexcept;

  /// Waits for the process to exit and its output to end.
  outcome wait();

 private:
  void spawn(int in, int out, int err);
  bool pump_until(const std::function<bool()>& done);
  void feed();
  void release() noexcept;

  command command_;
  std::chrono::steady_clock::time_point deadline_;
  outcome outcome_;
  pid_t pid_ = -1;
  int exit_watch_ = -1;
  int in_ = -1;
  int in_reader_ = -1;  // Held so that feeding a process that has gone raises no SIGPIPE.
  int out_ = -1;
  int err_ = -1;
  std::size_t fed_ = 0;
  bool out_stalled_ = false;
};

outcome run_process(const command& what);

/// How often `part` appears in `text`, without overlap.
[[nodiscard]] int occurrences(std::string_view text, std::string_view part);

}  // namespace cofab::test
