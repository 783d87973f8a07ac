#pragma once

#include "fabric/secret.hpp"

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

/// Start-up from RANK, WORLD_SIZE and MASTER_ADDR: every other rank, a member, calls rank 0.
namespace cofab::fabric::rendezvous {

inline constexpr std::uint32_t most_ranks = 65'536;

struct message {
  enum class kind : std::uint32_t {
    /// From a member: its text for this round.
    share = 1,
    /// From rank 0: the text of each rank.
    table,
    /// From rank 0: why the job cannot start, as one text.
    verdict,
  };

  kind what{};
  /// The sender of a `share`, or the rank that a `verdict` concerns.
  std::uint32_t rank = 0;
  /// WORLD_SIZE, as the sender has it.
  std::uint32_t size = 0;
  /// In a `share`: for how many milliseconds its sender will wait. In a `verdict`: an `errc`.
  std::uint32_t detail = 0;
  std::vector<std::string> texts;
};

/// The other end is not of this job. The text follows its name.
struct stranger : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// One end of a connection between a member and rank 0, as bytes in and bytes out.
///
/// Each end opens with a nonce. A message is then signed along with both nonces, its direction and
/// its number, so it is good on no other connection, and the secret itself is never sent.
class conversation {
 public:
  enum class side : std::uint32_t { member, master };

  /// `key` must outlive this. `size` is our WORLD_SIZE.
  conversation(const secret& key, side ours, std::uint32_t size);

  /// What to send first.
  [[nodiscard]] std::string opening() const;

  /// Whether `next` has read the other end's opening, which `seal` needs.
  [[nodiscard]] bool opened() const noexcept { return opened_; }
  std::string seal(const message& out);

  /// Makes the other end find that the secrets differ, and tells it nothing about ours.
  [[nodiscard]] static std::string refusal();

  /// Takes any bytes at all. Little is held, provided that `next` is called each time.
  void feed(std::string_view received) { unread_ += received; }

  /// The next message, once all of it is here. It is of a kind that the other end may send, and has
  /// the texts that its kind calls for. Throws `stranger`.
  std::optional<message> next();

 private:
  void read_opening();
  [[nodiscard]] signature proof(side from, std::uint32_t number, std::string_view frame) const;

  const secret& key_;
  side ours_;
  std::uint32_t size_;
  signature our_nonce_ = random_value<signature>();
  signature their_nonce_{};
  bool opened_ = false;
  std::uint32_t sent_ = 0;
  std::uint32_t received_ = 0;
  std::string unread_;
};

}  // namespace cofab::fabric::rendezvous
