#pragma once

#include "sim/program.hpp"

#include <string>

namespace cofab::test::generated {

/// Where broken promises are written down. An exception could be lost in a cancellation.
struct findings {
  void expect(bool holds, std::string_view promise) {
    if (!holds) {
      all.emplace_back(promise);
    }
  }

  std::vector<std::string> all;
};

/// The reference model of the messages on one communicator. It hears of each send and receive as
/// it starts and ends, and holds them to "once" and "order".
class ledger {
 public:
  using id = std::uint32_t;

  explicit ledger(findings& found) noexcept : found_(found) {}

  /// Fills `data`, so that it names its message.
  id start_send(int from, int to, std::uint64_t label, std::span<std::byte> data);
  void end_send(id message, bool delivered);

  id start_receive(int at, std::optional<int> from, std::optional<std::uint64_t> label);

  /// `data` is what the receive got, and `about` is missing if that was truncated. Returns the
  /// message's sender and tag.
  status end_receive(id receive, std::span<const std::byte> data, std::optional<status> about);

  /// `complete` says that nothing was lost, so that every message must have arrived.
  void audit(bool complete) const;

 private:
  struct sent {
    int from;
    int to;
    std::uint64_t label;
    std::size_t size;
    std::optional<bool> delivered{};
    std::optional<id> receive{};
  };

  struct pattern {
    [[nodiscard]] bool matches(const sent& message) const noexcept {
      return message.to == at && from.value_or(message.from) == message.from &&
             label.value_or(message.label) == message.label;
    }

    int at;
    std::optional<int> from;
    std::optional<std::uint64_t> label;
  };

  [[nodiscard]] bool may_have_lost_its_turn(const pattern& receive) const;

  findings& found_;
  /// Each in the order in which they started.
  std::vector<sent> sends_;
  std::vector<pattern> receives_;
};

}  // namespace cofab::test::generated
