#pragma once

#include <memory>
#include <string>
#include <vector>

namespace cofab::fabric {

/// The launcher's half of start-up: it tells ranks where the others listen, and who is gone.
class directory_server {
 public:
  /// Makes the job's secret and listens on a Unix socket that has no file.
  explicit directory_server(int size);
  ~directory_server();
  directory_server(const directory_server&) = delete;
  directory_server& operator=(const directory_server&) = delete;

  /// The NAME=value pairs with which `rank` finds its job. They hold the secret: never print them.
  [[nodiscard]] std::vector<std::string> environment(int rank) const;

  /// As `directory::job_name` gives it to the ranks.
  [[nodiscard]] std::string job_name() const;

  /// Readable whenever `serve` has work.
  [[nodiscard]] int descriptor() const noexcept;

  /// Answers all that is waiting. Never blocks.
  void serve();

  /// The process started as `rank` has ended, so nobody should wait for it to join.
  void rank_exited(int rank);

  /// The ranks whose runtime has ended, likeliest cause of a failure first: those that vanished,
  /// then those that left, each in the order it happened.
  [[nodiscard]] std::vector<int> departures() const;

 private:
  class state;
  std::unique_ptr<state> state_;
};

}  // namespace cofab::fabric
