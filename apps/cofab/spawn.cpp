#include "spawn.hpp"

#include <sched.h>
#include <sys/prctl.h>

#include <string_view>

#include "posix.hpp"

namespace cofab::command {
namespace {

std::string_view name_of(std::string_view setting) { return setting.substr(0, setting.find('=')); }

std::vector<std::string> merged(std::vector<std::string> environment,
                                const std::vector<std::string>& settings) {
  for (const std::string& setting : settings) {
    std::erase_if(environment,
                  [&](const std::string& entry) { return name_of(entry) == name_of(setting); });
    environment.push_back(setting);
  }
  return environment;
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) {
    pointers.push_back(const_cast<char*>(text.c_str()));
  }
  pointers.push_back(nullptr);
  return pointers;
}

struct child_plan {
  const spawn_request& request;
  const inheritance& original;
  std::vector<char*> argv;
  std::vector<char*> envp;
  pid_t parent;
  int error_pipe;
};

// Runs in the parent's memory, so it makes only system calls. The sanitizer would leave its marks
// on the parent's stack.
[[noreturn, gnu::noinline, gnu::no_sanitize_address]] void become_program(const child_plan& plan) {
  const spawn_request& request = plan.request;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != plan.parent) {
    ::_exit(EXIT_FAILURE);
  }
  ::setpgid(0, 0);
  ::dup2(request.in, STDIN_FILENO);
  ::dup2(request.out, STDOUT_FILENO);
  ::dup2(request.err, STDERR_FILENO);
  if (!request.cpus.empty()) {  // If this is refused, the rank runs unbound.
    ::sched_setaffinity(0, request.cpus.size() * sizeof(cpu_mask::value_type),
                        reinterpret_cast<const cpu_set_t*>(request.cpus.data()));
  }
  ::setrlimit(RLIMIT_NOFILE, &plan.original.descriptor_limit);
  ::sigaction(SIGCHLD, &plan.original.on_child, nullptr);
  ::sigaction(SIGPIPE, &plan.original.on_broken_pipe, nullptr);
  ::sigprocmask(SIG_SETMASK, &plan.original.signal_mask, nullptr);
  ::execvpe(plan.argv[0], plan.argv.data(), plan.envp.data());
  const int error = errno;
  [[maybe_unused]] const ssize_t written = ::write(plan.error_pipe, &error, sizeof error);
  ::_exit(EXIT_FAILURE);
}

// posix_spawn cannot set limits, affinity or a parent-death signal, and fork copies page tables.
[[gnu::noinline]] pid_t start_child(const child_plan& plan) {
  const pid_t pid = ::vfork();  // NOLINT(bugprone-unsafe-functions)
  if (pid == 0) {
    become_program(plan);
  }
  return pid;
}

}  // namespace

inheritance inheritance::capture() {
  inheritance original;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    original.environment.emplace_back(*entry);
  }
  ::getrlimit(RLIMIT_NOFILE, &original.descriptor_limit);
  ::sigprocmask(SIG_BLOCK, nullptr, &original.signal_mask);
  ::sigaction(SIGCHLD, nullptr, &original.on_child);
  ::sigaction(SIGPIPE, nullptr, &original.on_broken_pipe);
  return original;
}

pid_t spawn(const spawn_request& request, const inheritance& original) {
  const std::vector<std::string> environment = merged(original.environment, request.settings);
  pipe_ends errors = open_pipe();
  const child_plan plan{.request = request,
                        .original = original,
                        .argv = pointers_to(request.program),
                        .envp = pointers_to(environment),
                        .parent = ::getpid(),
                        .error_pipe = errors.writer.get()};
  const pid_t pid = checked(start_child(plan), "cannot start a process");
  errors.writer = {};
  int error = 0;
  if (::read(errors.reader.get(), &error, sizeof error) > 0) {
    throw exec_error(error, request.program.front());
  }
  return pid;
}

}  // namespace cofab::command
