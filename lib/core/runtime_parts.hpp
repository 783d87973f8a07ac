#pragma once

#include "core/engine/engine.hpp"

#include <cofab/comm.hpp>
#include <cofab/options.hpp>
#include <cofab/task.hpp>

#include <unistd.h>

namespace cofab::detail {

/// One rank: its network, the protocol over it, and the workers that drive both.
struct runtime_parts {
  runtime_parts(std::unique_ptr<fabric::network> joined, const options& valid);

  /// The same, with its `world`. `valid` has been through `validated`.
  static std::shared_ptr<runtime_parts> make(std::unique_ptr<fabric::network> joined,
                                             const options& valid);

  /// Throws `invalid_argument`, which names `caller`, if the runtime of `group` is gone.
  static std::shared_ptr<runtime_parts> of(const comm_handle& group, const char* caller);

  /// A rank that has failed should end the job, not wait for a busy peer to take its last messages.
  void note_failure() noexcept { patience = std::chrono::seconds(1); }

  /// Delivers what is buffered, and says goodbye.
  task<> leave();

  // The engine holds registrations with the network, so it goes first.
  std::unique_ptr<fabric::network> network;
  engine messaging;
  executor scheduler;
  comm world;
  pid_t process = getpid();
  duration patience = duration::max();
};

}  // namespace cofab::detail
