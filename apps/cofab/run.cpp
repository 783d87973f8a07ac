// The launcher is two processes, so that either can clean up when the other is killed. This one
// stays where the shell put it and relays signals. Its child, the supervisor, runs the job in a
// session of its own, where a signal meant for the launcher's process group cannot reach the ranks
// a second time.

#include "run.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>

#include "children.hpp"
#include "job.hpp"
#include "posix.hpp"
#include "spawn.hpp"

namespace cofab::command {
namespace {

// Otherwise a pipe could take the number of a closed standard stream.
void open_missing_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) {
      checked(::open("/dev/null", O_RDWR), "cannot open /dev/null");
    }
  }
}

/// Blocks the signals that the launcher waits for, and returns them.
sigset_t take_over_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP}) {
    struct sigaction action{};
    ::sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) {  // As under nohup.
      ::sigaddset(&signals, signal);
    }
  }
  ::sigaddset(&signals, SIGCHLD);
  ::signal(SIGCHLD, SIG_DFL);  // Ignoring it would discard exit statuses.
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void take_default_action(int signal) {
  sigset_t only;
  ::sigemptyset(&only);
  ::sigaddset(&only, signal);
  ::raise(signal);
  ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
  ::sigprocmask(SIG_BLOCK, &only, nullptr);
}

[[noreturn]] void supervise(const run_options& options, const inheritance& original,
                            sigset_t signals, pid_t launcher) {
  int status = EXIT_FAILURE;
  try {
    checked(::setsid(), "cannot start a session");
    ::prctl(PR_SET_NAME, "job-supervisor");  // So that `killall -9 cofab` leaves it to clean up.
    adopt_orphans();
    ::signal(SIGPIPE, SIG_IGN);
    status = run_job(options, original, signals, launcher);
  } catch (const std::exception& error) {
    kill_children();
    if (const auto* refusal = dynamic_cast<const exec_error*>(&error)) {
      status = refusal->status();
    }
    ::sigprocmask(SIG_UNBLOCK, &signals, nullptr);
    std::fputs(fmt::format("cofab: {}\n", error.what()).c_str(), stderr);
  }
  std::_Exit(status);  // An output thread may be stuck behind a reader that has stalled.
}

int relay_signals_to(pid_t supervisor, const sigset_t& signals) {
  bool interrupted = false;
  int wait_status = 0;
  while (checked(::waitpid(supervisor, &wait_status, WNOHANG), "waitpid") == 0) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (signal < 0 || signal == SIGCHLD) {
      continue;
    }
    ::kill(supervisor, signal);
    interrupted = interrupted || signal == SIGINT;
    if (signal == SIGTSTP) {
      take_default_action(SIGTSTP);
      ::kill(supervisor, SIGCONT);
    }
  }
  const int status = shell_status(wait_status);
  if (WIFSIGNALED(wait_status)) {
    kill_children(::getsid(0));  // Spare any that the shell started before it ran us.
    fmt::print(stderr, "cofab: the job's supervisor {}\n", describe_end(wait_status));
  } else if (interrupted && status == status_for_signal(SIGINT)) {
    take_default_action(SIGINT);  // A shell leaves a loop only if its command died of the signal.
  }
  return status;
}

}  // namespace

int run(const run_options& options) {
  open_missing_standard_streams();
  const inheritance original = inheritance::capture();
  const sigset_t signals = take_over_signals();
  adopt_orphans();
  const pid_t launcher = ::getpid();
  const pid_t supervisor = checked(::fork(), "cannot start the job's supervisor");
  if (supervisor == 0) {
    supervise(options, original, signals, launcher);
  }
  return relay_signals_to(supervisor, signals);
}

}  // namespace cofab::command
