#pragma once

#include <sys/signalfd.h>
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <cofab/asio.hpp>

#include <cerrno>
#include <csignal>
#include <system_error>

namespace kv {

/// SIGINT and SIGTERM as something to await. Create it before any thread starts.
///
/// They stay blocked for good. `asio::signal_set` would restore the default action, and a rank that
/// is already following another one out would then be killed by its own signal.
class stop_signals {
 public:
  explicit stop_signals(asio::io_context& io) : pending_(io, block_and_open()) {}

  cofab::task<> wait() {
    signalfd_siginfo received{};
    co_await pending_.async_read_some(asio::buffer(&received, sizeof received), cofab::use_task);
  }

 private:
  static int block_and_open() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    const int descriptor = signalfd(-1, &signals, SFD_CLOEXEC);
    if (descriptor < 0) {
      throw std::system_error(errno, std::generic_category(), "signalfd");
    }
    return descriptor;
  }

  asio::posix::stream_descriptor pending_;
};

}  // namespace kv
