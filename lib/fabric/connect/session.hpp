#pragma once

#include "fabric/connect/handshake.hpp"

namespace cofab::fabric {

/// What a handshake leaves behind: a link and its channel, until the peer or this side ends them.
class session {
  static constexpr int ticks_of_patience = 64;

 public:
  /// How the ends of a peer are put in errors.
  struct wording {
    const char* in_good_order;
    const char* abruptly;
  };

  session(reactor& events, link_events& listener, handshake& done, wording words);
  session(const session&) = delete;
  session& operator=(const session&) = delete;

  /// `link_events::on_up` and `on_down` follow, perhaps before it returns.
  void start();

  /// Ends the link, once the transport has let go. A goodbye from the peer overrides `why`.
  void abort(failure why) noexcept;

  /// Aborts, and tells the peer, unless the link comes up within `patience`. Time in which this
  /// process does not poll hardly counts.
  void expect_link_within(std::chrono::nanoseconds patience, int ticks_left = ticks_of_patience);

  void say_goodbye() noexcept;

  /// Says goodbye, and ends the link once that is `safe_to_close`.
  void hang_up() noexcept;

  /// Whether this process could exit now without the peer losing anything.
  [[nodiscard]] bool safe_to_close() const noexcept;

  [[nodiscard]] bool has_ended() const noexcept { return !link_; }

 private:
  void read_notes();
  void read_notes_after(std::chrono::nanoseconds delay);
  void try_to_close();
  [[nodiscard]] bool has_everything() const noexcept;
  void go_down(failure why);

  reactor& events_;
  link_events& listener_;
  peer_id peer_;
  wording words_;
  std::unique_ptr<channel> channel_;
  std::unique_ptr<transport_link> link_;
  std::optional<note> goodbye_;
  /// What the transport said, held back while frames may still arrive.
  std::optional<failure> bad_news_;
  /// The peer will not resend what we were not ready for, and has closed the link.
  bool given_up_ = false;
  /// The peer has waited in vain for the link to come up.
  bool never_linked_ = false;
  bool said_goodbye_ = false;
  bool hanging_up_ = false;
  reactor::subscription timer_;
  reactor::subscription opening_timer_;
};

}  // namespace cofab::fabric
