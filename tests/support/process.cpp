#include "support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

namespace cofab::test {
namespace {

using std::chrono::steady_clock;

void close_once(int& descriptor) noexcept {
  if (descriptor >= 0) {
    ::close(std::exchange(descriptor, -1));
  }
}

void open_pipe(int& reader, int& writer) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "pipe2");
  }
  reader = ends[0];
  writer = ends[1];
}

void collect(int& descriptor, std::string& text) {
  std::array<char, 65536> buffer;
  const ssize_t size = ::read(descriptor, buffer.data(), buffer.size());
  if (size > 0) {
    text.append(buffer.data(), static_cast<std::size_t>(size));
  } else if (size == 0 || errno != EINTR) {
    close_once(descriptor);
  }
}

std::vector<std::string> environment_with(const std::vector<std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    entries.emplace_back(*entry);
  }
  for (const std::string& change : changes) {
    const std::string name = change.substr(0, change.find('=')) + '=';
    std::erase_if(entries, [&](const std::string& entry) { return entry.starts_with(name); });
    entries.push_back(change);
  }
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) {
    pointers.push_back(text.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

process::process(command what)
    : command_(std::move(what)), deadline_(steady_clock::now() + command_.deadline) {
  int out_writer = -1;
  int err_writer = -1;
  try {
    open_pipe(in_reader_, in_);
    open_pipe(out_, out_writer);
    open_pipe(err_, err_writer);
    spawn(in_reader_, out_writer, err_writer);
  } catch (...) {
    close_once(out_writer);
    close_once(err_writer);
    release();
    throw;
  }
  close_once(out_writer);
  close_once(err_writer);
  ::fcntl(in_, F_SETFL, O_NONBLOCK);
  feed();
}

process::~process() { release(); }

void process::spawn(int in, int out, int err) {
  std::vector<std::string> environment = environment_with(command_.environment);
  const std::vector<char*> argv = pointers_to(command_.arguments);
  const std::vector<char*> envp = pointers_to(environment);

  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  if (command_.terminal.empty()) {
    ::posix_spawn_file_actions_adddup2(&files, in, STDIN_FILENO);
  } else {
    ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, command_.terminal.c_str(), O_RDWR, 0);
  }
  ::posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, err, STDERR_FILENO);
  ::posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  sigset_t all;
  sigset_t none;
  ::sigfillset(&all);
  ::sigemptyset(&none);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigdefault(&attributes, &all);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

  pid_t pid = -1;
  const int error = ::posix_spawnp(&pid, argv[0], &files, &attributes, argv.data(), envp.data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), command_.arguments.front());
  }
  pid_ = pid;
  exit_watch_ = static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0));
  if (exit_watch_ < 0) {
    throw std::system_error(errno, std::generic_category(), "pidfd_open");
  }
}

void process::signal(int number) const {
  if (pid_ > 0) {
    ::kill(pid_, number);
  }
}

bool process::wait_for_out(std::string_view text, int times) {
  const auto seen = [&] { return occurrences(outcome_.out, text) >= times; };
  return pump_until([&] { return seen() || out_ < 0; }) && seen();
}

bool process::wait_for_err(std::string_view text, int times) {
  const auto seen = [&] { return occurrences(outcome_.err, text) >= times; };
  return pump_until([&] { return seen() || err_ < 0; }) && seen();
}

void process::close_out() noexcept { close_once(out_); }

outcome process::wait() {
  pump_until([&] { return exit_watch_ < 0 && (out_ < 0 || out_stalled_) && err_ < 0; });
  release();
  return outcome_;
}

bool process::pump_until(const std::function<bool()>& done) {
  while (!done()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - steady_clock::now());
    if (left.count() <= 0) {
      outcome_.timed_out = true;
      release();
      return false;
    }
    std::array<pollfd, 4> watched{{{in_, POLLOUT, 0},
                                   {out_stalled_ ? -1 : out_, POLLIN, 0},
                                   {err_, POLLIN, 0},
                                   {exit_watch_, POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), static_cast<int>(left.count()));
    if (watched[0].revents != 0) {
      feed();
    }
    if (watched[1].revents != 0) {
      collect(out_, outcome_.out);
    }
    if (watched[2].revents != 0) {
      collect(err_, outcome_.err);
    }
    if (watched[3].revents != 0) {
      close_once(exit_watch_);
    }
  }
  return true;
}

void process::feed() {
  const ssize_t size = ::write(in_, command_.input.data() + fed_, command_.input.size() - fed_);
  if (size > 0) {
    fed_ += static_cast<std::size_t>(size);
  }
  if (fed_ == command_.input.size()) {
    close_once(in_);
  }
}

void process::release() noexcept {
  if (pid_ > 0) {
    // Before reaping, while the group's id cannot belong to anyone else.
    ::kill(-pid_, SIGKILL);
    int status = 0;
    TEMP_FAILURE_RETRY(::waitpid(pid_, &status, 0));
    outcome_.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    pid_ = -1;
  }
  for (int* descriptor : {&exit_watch_, &in_, &in_reader_, &out_, &err_}) {
    close_once(*descriptor);
  }
}

outcome run_process(const command& what) { return process(what).wait(); }

int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string_view::npos && !part.empty();
       at = text.find(part, at + part.size())) {
    ++count;
  }
  return count;
}

}  // namespace cofab::test
