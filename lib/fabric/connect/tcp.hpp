#pragma once

#include "fabric/connect/ip_address.hpp"
#include "fabric/reactor.hpp"

#include <chrono>

namespace cofab::fabric {

/// A listening, non-blocking socket. On [::], it takes IPv4 too.
unique_fd listen_on(const ip_address& local);

/// The next connection, which is watched for silence, or none with `errno` set.
unique_fd accept_from(int listener, std::chrono::nanoseconds patience) noexcept;

/// Has the kernel fail a connected socket within `patience`, or 3 s if that is more, of the other
/// host falling silent. That host's kernel answers for a process that is busy or stopped, unless
/// the process is sent more than its socket can hold.
void watch_for_silence(int socket, std::chrono::nanoseconds patience) noexcept;

/// Connects to whichever address answers first. Each has a head start on the next.
class tcp_dial {
 public:
  struct outcome {
    /// Watched for silence. Empty if no address answered.
    unique_fd socket;
    /// Whether some host said that nothing listens there.
    bool refused = false;
    /// Each address that failed, and why.
    std::string account;
  };

  /// `on_end` is called once, from the reactor and within `patience`, and may destroy this.
  tcp_dial(reactor& events, const std::vector<ip_address>& targets,
           std::chrono::nanoseconds patience, std::function<void(outcome)> on_end);
  tcp_dial(const tcp_dial&) = delete;
  tcp_dial& operator=(const tcp_dial&) = delete;

 private:
  using clock = std::chrono::steady_clock;

  struct attempt {
    ip_address target;
    unique_fd socket{};
    reactor::subscription watch{};
    int problem = 0;
  };

  void start_next();
  void review();
  void finish(unique_fd socket);

  reactor& events_;
  std::chrono::nanoseconds patience_;
  std::function<void(outcome)> on_end_;
  std::vector<attempt> attempts_;
  std::size_t started_ = 0;
  /// It runs from the last start, since this process may be busy for long between two.
  clock::time_point deadline_;
  bool refused_ = false;
  reactor::subscription timer_;
};

}  // namespace cofab::fabric
