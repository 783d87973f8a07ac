#pragma once

#include "core/inspect/endpoint.hpp"
#include "fabric/reactor.hpp"

#include <list>

namespace cofab::detail {

/// A rank's side of an `inquiry`. It needs no thread: the worker that checks for events answers.
class answering_service {
 public:
  /// Stays silent if the system refuses it a socket, which is no reason for a program to fail.
  answering_service(fabric::reactor& events, const endpoint& self,
                    std::function<std::string()> answer);

  answering_service(const answering_service&) = delete;
  answering_service& operator=(const answering_service&) = delete;

 private:
  /// An answer that its caller has not yet taken in full.
  struct reply {
    fabric::unique_fd socket;
    std::shared_ptr<const std::string> text;
    std::size_t written = 0;
    fabric::reactor::subscription watch{};
  };

  void listen();
  void accept_callers() noexcept;
  void write(std::list<reply>::iterator next);

  fabric::reactor& events_;
  std::function<std::string()> answer_;
  fabric::unique_fd listener_;
  fabric::reactor::subscription listening_;
  std::list<reply> replies_;
};

}  // namespace cofab::detail
