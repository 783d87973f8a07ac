#include "children.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>

#include <charconv>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "posix.hpp"

namespace cofab::command {
namespace {

bool is_child(pid_t pid) {
  siginfo_t ignored{};
  return ::waitid(P_PID, static_cast<id_t>(pid), &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

void adopt_orphans() { checked(::prctl(PR_SET_CHILD_SUBREAPER, 1), "cannot become a subreaper"); }

// /proc/self/task/*/children would be shorter, but not every kernel has it.
std::vector<pid_t> list_children() {
  std::vector<pid_t> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const std::string name = entry.path().filename();
    pid_t pid = 0;
    std::from_chars(name.data(), name.data() + name.size(), pid);
    if (pid > 0 && is_child(pid)) {
      children.push_back(pid);
    }
  }
  return children;
}

void kill_children(pid_t spared_session) {
  std::vector<pid_t> killed;
  do {
    killed.clear();
    for (const pid_t child : list_children()) {
      if (::getsid(child) != spared_session && ::kill(child, SIGKILL) == 0) {
        killed.push_back(child);
      }
    }
    for (const pid_t child : killed) {
      ::waitpid(child, nullptr, 0);
    }
  } while (!killed.empty());
}

std::string describe_end(int wait_status) {
  if (!WIFSIGNALED(wait_status)) {
    return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  }
  const int signal = WTERMSIG(wait_status);
  return fmt::format("was killed by signal {} ({})", signal, ::strsignal(signal));
}

}  // namespace cofab::command
