#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "posix.hpp"

namespace cofab::command {

/// Merges streams of bytes into one, keeping their lines whole in bounded memory.
///
/// An unfinished line is held back until it is long, or old enough to be a prompt. Once it is shown
/// its source has the floor, and the others wait. If it keeps them too long it loses the floor, and
/// a newline is put in before their output.
class line_merger {
 public:
  using writer = std::function<void(std::string_view)>;

  /// There is one source per label, which starts each of its lines.
  line_merger(const std::vector<std::string>& labels, writer write);

  /// The only source that may be read now, if one has the floor.
  [[nodiscard]] std::optional<std::size_t> floor() const noexcept;

  /// When to call `advance` if nothing arrives.
  [[nodiscard]] clock::time_point deadline() const noexcept;

  /// Lets time pass. `waited` is how long the caller has just spent waiting for input.
  void advance(clock::duration waited);

  void add(std::size_t source, std::string_view bytes);
  void end(std::size_t source);

 private:
  struct source_state {
    std::string label;
    std::string held{};
    clock::time_point show_at = never;
    bool line_was_split = false;
  };

  void show_held(std::size_t source);
  void emit(std::size_t source, std::string_view bytes);

  std::vector<source_state> sources_;
  writer write_;
  std::optional<std::size_t> open_line_;  // The source whose unfinished line ends the output.
  std::size_t open_line_size_ = 0;
  clock::duration patience_{};  // How much longer the others wait for that line.
};

}  // namespace cofab::command
