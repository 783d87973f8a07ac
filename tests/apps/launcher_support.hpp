#pragma once

#include <doctest/doctest.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "support/process.hpp"

namespace cofab::test::launcher {

using strings = std::vector<std::string>;

/// Keeps a shell alive and running its traps. A blocking `read` can miss a signal.
inline const std::string idle = "while :; do sleep 0.05; done";

/// Longer than any deadline, so that a test fails if the launcher waits for it.
inline const strings endless_grace{"--grace", "600"};

inline command cofab_run(int ranks, const strings& options, const strings& program) {
  command what{.arguments = {COFAB_COMMAND, "run", "-n", std::to_string(ranks)}};
  what.arguments.insert(what.arguments.end(), options.begin(), options.end());
  what.arguments.insert(what.arguments.end(), program.begin(), program.end());
  return what;
}

/// `cofab run` with a shell script for each rank.
inline command job(int ranks, const std::string& script, const strings& options = {}) {
  return cofab_run(ranks, options, {"sh", "-c", script});
}

/// Runs `inner` as "$@" in a shell script.
inline command in_shell(const std::string& script, command inner) {
  inner.arguments.insert(inner.arguments.begin(), {"sh", "-c", script, "sh"});
  return inner;
}

inline strings sorted_lines(const std::string& text) {
  strings lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    lines.push_back(line);
  }
  std::ranges::sort(lines);
  return lines;
}

/// The numbers in the lines of the form "pid 123".
inline std::vector<pid_t> pids_in(const std::string& text) {
  std::vector<pid_t> pids;
  for (const std::string& line : sorted_lines(text)) {
    if (line.starts_with("pid ")) {
      pids.push_back(std::stoi(line.substr(4)));
    }
  }
  return pids;
}

inline bool all_end_within(std::chrono::milliseconds time, const std::vector<pid_t>& pids) {
  return !pids.empty() && std::ranges::all_of(pids, [&](pid_t pid) {
    pollfd watch{static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)), POLLIN, 0};
    if (watch.fd < 0) {
      return true;
    }
    const bool ended = ::poll(&watch, 1, static_cast<int>(time.count())) == 1;
    ::close(watch.fd);
    return ended;
  });
}

inline bool all_ended(const std::vector<pid_t>& pids) { return all_end_within({}, pids); }

/// A temporary directory.
class scratch {
 public:
  scratch() : path_(std::filesystem::temp_directory_path() / "cofab-test-XXXXXX") {
    REQUIRE(::mkdtemp(path_.data()) != nullptr);
  }
  ~scratch() { std::filesystem::remove_all(path_); }
  scratch(const scratch&) = delete;
  scratch& operator=(const scratch&) = delete;

  [[nodiscard]] std::string file(const std::string& name, const std::string& contents) const {
    std::string path = path_ + '/' + name;
    std::ofstream(path, std::ios::binary) << contents;
    return path;
  }

  /// Shell commands that meet: each returns once the other has started.
  struct gate {
    std::string open;
    std::string wait;
  };

  [[nodiscard]] gate make_gate(const std::string& name = "gate") const {
    const std::string path = path_ + '/' + name;
    REQUIRE(::mkfifo(path.c_str(), 0600) == 0);
    return {": >'" + path + "';", ": <'" + path + "';"};
  }

 private:
  std::string path_;
};

/// A script that runs one list of commands on rank 0, and another on the other ranks.
inline std::string by_rank(const std::string& first, const std::string& others) {
  return "if [ $COFAB_RANK = 0 ]; then\n" + first + "\nelse\n" + others + "\nfi";
}

}  // namespace cofab::test::launcher
