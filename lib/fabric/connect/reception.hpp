#pragma once

#include "fabric/connect/handshake.hpp"

#include <list>

namespace cofab::fabric {

/// Takes the calls at a listening socket, and hands on the callers that say a valid hello.
class reception {
 public:
  /// Gives the next call, or none with `errno` set.
  using acceptor = std::function<unique_fd()>;
  using handler = std::function<void(std::unique_ptr<handshake>)>;

  /// How many callers may wait in mid-handshake. Then the oldest is cut off, and calls again if it
  /// is one of ours.
  static std::size_t most_callers() noexcept;

  /// `listener` must outlive this.
  reception(const identity& self, reactor& events, int listener, acceptor accept,
            handler on_greeted);

  /// Turns away the callers that wait, and all later ones.
  ~reception();
  reception(const reception&) = delete;
  reception& operator=(const reception&) = delete;

 private:
  using caller_list = std::list<std::unique_ptr<handshake>>;

  void listen();
  void accept_callers();
  void hear(caller_list::iterator caller);

  const identity& self_;
  reactor& events_;
  int listener_;
  acceptor accept_;
  handler on_greeted_;
  reactor::subscription watch_;
  caller_list callers_;
};

}  // namespace cofab::fabric
