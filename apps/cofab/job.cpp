#include "job.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include <map>
#include <optional>
#include <set>
#include <stdexcept>

#include "binding.hpp"
#include "blame.hpp"
#include "children.hpp"
#include "core/inspect/process_status.hpp"
#include "fabric/bootstrap/directory_server.hpp"
#include "hang_watch.hpp"
#include "job_output.hpp"
#include "posix.hpp"

namespace cofab::command {
namespace {

// Time for something like a rank's `tee` to finish by itself.
constexpr std::chrono::milliseconds leftover_linger{250};
// The least time that a reader gets to take the last output of an interrupted job.
constexpr std::chrono::seconds min_output_grace{1};

// As `timeout` gives.
constexpr int status_for_hang = 124;

void raise_descriptor_limit(const run_options& options) {
  // Two pipes and a directory connection for each rank, and one to ask whether it hangs.
  const int ranks = options.ranks;
  const rlim_t needed = (options.hang_timeout ? 4 : 3) * static_cast<rlim_t>(ranks) + 32;
  if (const rlim_t limit = allow_all_descriptors(); limit < needed) {
    throw std::runtime_error(
        fmt::format("{} ranks need {} open files, but the hard limit (ulimit -Hn) is {}", ranks,
                    needed, limit));
  }
}

unique_fd watch_signals(sigset_t signals) {
  ::sigaddset(&signals, SIGCONT);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  ::prctl(PR_SET_PDEATHSIG, SIGCHLD);  // Only a wake-up: the loop looks at who its parent is.
  return unique_fd(checked(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd"));
}

std::string describe(const blame::failure& failed) {
  return fmt::format("cofab: rank {} {}\n", failed.rank, describe_end(failed.wait_status));
}

class job {
 public:
  job(const run_options& options, const sigset_t& signals, pid_t launcher)
      : options_(options),
        launcher_(launcher),
        signals_(watch_signals(signals)),
        directory_(options.ranks) {}

  void start(const inheritance& original) {
    const auto ranks = static_cast<std::size_t>(options_.ranks);
    const auto cpus = options_.bind ? share_cores(options_.ranks) : std::vector<cpu_mask>(ranks);
    const unique_fd no_input(checked(::open("/dev/null", O_RDONLY | O_CLOEXEC), "/dev/null"));
    for (int rank = 0; rank < options_.ranks && !abandoned(); ++rank) {
      const auto streams = output_.add_rank(options_.label ? fmt::format("[{}] ", rank) : "");
      const spawn_request request{.program = options_.program,
                                  .settings = settings_of(rank),
                                  .cpus = cpus[static_cast<std::size_t>(rank)],
                                  .in = rank == 0 ? STDIN_FILENO : no_input.get(),
                                  .out = streams.out.get(),
                                  .err = streams.err.get()};
      running_.emplace(spawn(request, original), rank);
      directory_.serve();
    }
    if (options_.keep_going) {
      notices_ = output_.add_rank("").err;
      ::fcntl(notices_.get(), F_SETFL, O_NONBLOCK);
    }
    output_.start();
    if (options_.hang_timeout) {
      hang_watch_.emplace(directory_.job_name(), options_.ranks, *options_.hang_timeout);
    }
  }

  void wait_for_processes() {
    while (has_children_ && !abandoned() && clock::now() < kill_at_) {
      handle_events(
          std::min({kill_at_, ask_leftovers_at_, judging_ && !culprit_ ? blame_.deadline() : never,
                    hang_watch_ ? hang_watch_->deadline() : never}));
      judge(clock::now());
      watch_for_hang();
      if (clock::now() >= ask_leftovers_at_) {
        ask_leftovers_to_end();
      }
    }
    hang_watch_.reset();
    judge(never);
    if (options_.keep_going && culprit_) {
      for (const blame::failure& each : blame_.failures()) {
        report_ += each.rank != culprit_->rank ? describe(each) : "";
      }
    }
    if (has_children_) {
      kill_everything();
    }
  }

  void wait_for_output() {
    notices_ = {};
    output_.finish(report_);
    auto give_up_at = never;
    while (!output_.finished() && !abandoned() && clock::now() < give_up_at) {
      if (interruption_ != 0 && give_up_at == never) {
        give_up_at = std::max(kill_at_, clock::now() + min_output_grace);
      }
      handle_events(give_up_at);
    }
    cut_short_ = cut_short_ || !output_.finished();
  }

  [[nodiscard]] int status() const {
    if (culprit_ && !options_.status_from) {
      return shell_status(culprit_->wait_status);
    }
    for (const blame::failure& each : blame_.failures()) {
      if (each.rank == options_.status_from) {
        return shell_status(each.wait_status);
      }
    }
    if (hung_) {
      return status_for_hang;
    }
    if (cut_short_ && interruption_ != 0) {
      return status_for_signal(interruption_);
    }
    if (output_.error() == EPIPE) {
      return status_for_signal(SIGPIPE);
    }
    return cut_short_ || output_.error() != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
  }

 private:
  [[nodiscard]] bool abandoned() const { return ::getppid() != launcher_; }

  [[nodiscard]] std::vector<std::string> settings_of(int rank) const {
    std::vector<std::string> settings = directory_.environment(rank);
    if (options_.hang_timeout) {
      settings.emplace_back("COFAB_INSPECT=1");
    }
    return settings;
  }

  void handle_events(clock::time_point deadline) {
    std::array<pollfd, 4> watched{{{directory_.descriptor(), POLLIN, 0},
                                   {signals_.get(), POLLIN, 0},
                                   {output_.descriptor(), POLLIN, 0},
                                   {hang_watch_ ? hang_watch_->descriptor() : -1, POLLIN, 0}}};
    poll_until(watched, deadline);
    if (watched[0].revents != 0) {
      directory_.serve();
    }
    signalfd_siginfo received{};
    while (::read(signals_.get(), &received, sizeof received) > 0) {
      handle_signal(static_cast<int>(received.ssi_signo));
    }
    if (watched[2].revents != 0) {
      output_.acknowledge();
    }
  }

  void handle_signal(int signal) {
    switch (signal) {
      case SIGCHLD:
        reap();
        break;
      case SIGTSTP:
        signal_groups(SIGSTOP);
        break;
      case SIGCONT:
        signal_groups(SIGCONT);
        break;
      case SIGUSR1:
      case SIGUSR2:
        // Not to their groups: it would kill helpers that do not expect it.
        for (const auto& [pid, rank] : running_) {
          ::kill(pid, signal);
        }
        break;
      default:
        interruption_ = interruption_ == 0 ? signal : interruption_;
        ask_ranks_to_end(signal);
    }
  }

  void reap() {
    int wait_status = 0;
    pid_t pid = 0;
    while ((pid = ::waitpid(-1, &wait_status, WNOHANG)) > 0) {
      if (const auto ended = running_.extract(pid)) {
        record_end(ended.mapped(), wait_status);
      }
    }
    has_children_ = pid == 0;
  }

  void record_end(int rank, int wait_status) {
    directory_.serve();  // Its goodbye, and those of ranks that went before it, may be unread.
    if (wait_status != 0 && !blame_.any_failure()) {
      note_exiting_ranks();
    }
    directory_.rank_exited(rank);
    const bool killed_by_us = WIFSIGNALED(wait_status) && sent_.contains(WTERMSIG(wait_status));
    cut_short_ = cut_short_ || killed_by_us;
    if (wait_status == 0 || killed_by_us) {
      blame_.acquit(rank);
    } else if (judging_) {
      blame_.accuse({rank, wait_status}, directory_.departures());
      if (options_.keep_going && !running_.empty()) {
        // A reader that has stalled misses this, and still gets the report at the end.
        const std::string notice = fmt::format("cofab: going on without rank {}\n", rank);
        std::ignore = ::write(notices_.get(), notice.data(), notice.size());
      }
    }
    if (running_.empty()) {
      ask_leftovers_at_ = clock::now() + leftover_linger;
    }
  }

  /// A dying rank closes its sockets one by one, and the directory's may be the last.
  void note_exiting_ranks() {
    for (const auto& [pid, rank] : running_) {
      if (detail::status_of(pid).exiting) {
        directory_.rank_exited(rank);
      }
    }
  }

  /// Ends the job if it has failed. What ranks do after that is a consequence, and is not judged.
  void judge(clock::time_point now) {
    if (!judging_) {
      return;
    }
    if (!culprit_) {
      culprit_ = blame_.culprit(now);
      report_ += culprit_ ? describe(*culprit_) : "";
    }
    const bool has_failed = culprit_ && !options_.keep_going;
    const bool undecided = !culprit_ && blame_.any_failure();
    if (!has_failed && (undecided || output_.error() == 0)) {
      return;
    }
    judging_ = false;
    if (interruption_ == 0) {
      ask_ranks_to_end(SIGTERM);
    }
  }

  void watch_for_hang() {
    if (!judging_ || interruption_ != 0 || running_.empty()) {
      hang_watch_.reset();
    }
    const std::optional<job_report> hang =
        hang_watch_ ? hang_watch_->check(running_) : std::nullopt;
    if (!hang) {
      return;
    }
    judge(never);
    report_ += fmt::format("{}cofab: ended the job, as no rank had made progress for {:g} s\n",
                           to_string(*hang),
                           std::chrono::duration<double>(*options_.hang_timeout).count());
    hang_watch_.reset();
    hung_ = true;
    if (std::exchange(judging_, false)) {
      ask_ranks_to_end(SIGTERM);
    }
  }

  void signal_groups(int signal) const {
    for (const auto& [pid, rank] : running_) {
      ::kill(-pid, signal);
    }
  }

  void start_grace() { kill_at_ = std::min(kill_at_, clock::now() + options_.grace); }

  void ask_ranks_to_end(int signal) {
    signal_groups(signal);
    sent_.insert(signal);
    for (const auto& [pid, rank] : running_) {
      asked_groups_.insert(pid);
    }
    start_grace();
  }

  void ask_leftovers_to_end() {
    for (const pid_t child : list_children()) {
      const pid_t group = ::getpgid(child);
      if (group > 1 && asked_groups_.insert(group).second) {
        ::kill(-group, SIGTERM);
      }
    }
    ask_leftovers_at_ = never;
    start_grace();
  }

  void kill_everything() {
    if (!running_.empty() && !abandoned()) {
      report_ += fmt::format("cofab: killed {} of {} ranks at the end of the grace period\n",
                             running_.size(), options_.ranks);
      cut_short_ = true;
    }
    signal_groups(SIGKILL);
    kill_children();
    running_.clear();
  }

  const run_options& options_;
  pid_t launcher_;
  unique_fd signals_;
  fabric::directory_server directory_;
  job_output output_;
  unique_fd notices_;  // What is written here joins the ranks' standard error.

  std::map<pid_t, int> running_;  // The ranks not yet reaped. Each leads a process group.
  bool has_children_ = true;      // Ranks, or orphans that they left.
  std::set<int> sent_;            // The signals with which ranks were asked to end.
  std::set<pid_t> asked_groups_;
  clock::time_point ask_leftovers_at_ = never;
  clock::time_point kill_at_ = never;

  std::optional<hang_watch> hang_watch_;
  bool hung_ = false;

  blame blame_;
  bool judging_ = true;
  std::optional<blame::failure> culprit_;
  int interruption_ = 0;    // The first terminating signal received.
  bool cut_short_ = false;  // The launcher killed a rank or dropped output.
  std::string report_;
};

}  // namespace

int run_job(const run_options& options, const inheritance& original, sigset_t signals,
            pid_t launcher) {
  raise_descriptor_limit(options);
  job supervised(options, signals, launcher);
  supervised.start(original);
  supervised.wait_for_processes();
  supervised.wait_for_output();
  return supervised.status();
}

}  // namespace cofab::command
