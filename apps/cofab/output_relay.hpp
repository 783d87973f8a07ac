#pragma once

#include <memory>
#include <string>
#include <vector>

#include "posix.hpp"

namespace cofab::command {

struct output_source {
  unique_fd pipe;
  std::string label;
};

/// Copies the ranks' pipes to one of the launcher's streams, line by line.
///
/// It has a thread, because the stream is shared with other programs and cannot be made
/// non-blocking. A slow reader thus holds up the ranks that write, and nothing else. The thread
/// is not joined, since a reader may stall for ever.
class output_relay {
 public:
  /// Writes to the eventfd `news` whenever `error` or `finished` changes.
  output_relay(int destination, std::vector<output_source> sources, int news);

  /// Asks it to copy what is left in the pipes, add `last_words`, and finish. Call this once.
  void finish(std::string last_words);

  [[nodiscard]] bool finished() const noexcept;

  /// The `errno` of a failed write, or 0. Later output is discarded.
  [[nodiscard]] int error() const noexcept;

 private:
  class state;
  std::shared_ptr<state> state_;
};

}  // namespace cofab::command
