#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <csignal>
#include <string>
#include <system_error>
#include <vector>

#include "binding.hpp"

namespace cofab::command {

/// What the launcher changes in itself, as it was at the start. Ranks get these originals.
struct inheritance {
  [[nodiscard]] static inheritance capture();

  std::vector<std::string> environment;
  rlimit descriptor_limit{};
  sigset_t signal_mask{};
  struct sigaction on_child{};
  struct sigaction on_broken_pipe{};
};

/// The program could not be executed.
class exec_error : public std::system_error {
 public:
  exec_error(int error, const std::string& program)
      : std::system_error(error, std::generic_category(), "cannot run '" + program + "'") {}

  /// What a shell would return.
  [[nodiscard]] int status() const noexcept {
    return code() == std::errc::no_such_file_or_directory ? 127 : 126;
  }
};

struct spawn_request {
  std::vector<std::string> program;
  std::vector<std::string> settings;  ///< NAME=value, replacing any inherited value.
  cpu_mask cpus;
  int in;
  int out;
  int err;
};

/// Starts a child that leads a new process group and is killed if the calling thread ends.
[[nodiscard]] pid_t spawn(const spawn_request& request, const inheritance& original);

}  // namespace cofab::command
