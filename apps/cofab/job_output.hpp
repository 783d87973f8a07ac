#pragma once

#include <string>
#include <vector>

#include "output_relay.hpp"
#include "posix.hpp"

namespace cofab::command {

/// Carries the standard output and standard error of every rank to the launcher's own.
class job_output {
 public:
  struct rank_streams {
    unique_fd out;
    unique_fd err;
  };

  job_output();

  /// Opens the pipes of one more rank, and returns the ends that it writes to.
  [[nodiscard]] rank_streams add_rank(const std::string& label);

  /// Starts copying, once all ranks have been added.
  void start();

  /// Copies what is left, and then adds `last_words` to standard error.
  void finish(const std::string& last_words);

  /// Becomes readable when `error` or `finished` changes, until `acknowledge`.
  [[nodiscard]] int descriptor() const noexcept { return news_.get(); }
  void acknowledge();

  [[nodiscard]] bool finished() const;

  /// The `errno` of a failed write, or 0.
  [[nodiscard]] int error() const;

 private:
  unique_fd news_;
  bool same_destination_;
  std::vector<output_source> out_sources_;
  std::vector<output_source> err_sources_;
  std::vector<output_relay> relays_;  // Standard error comes first.
};

}  // namespace cofab::command
