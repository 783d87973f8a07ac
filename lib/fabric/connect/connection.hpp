#pragma once

#include "fabric/bootstrap/directory.hpp"
#include "fabric/connect/handshake.hpp"
#include "fabric/connect/tcp.hpp"

#include <chrono>

namespace cofab::fabric {

/// What all connections of a process share.
struct connection_context {
  const identity& self;
  reactor& events;
  directory& addresses;
  link_events& listener;
  std::chrono::nanoseconds patience;
};

/// The life of our relation to one peer: finding it, the handshake, the link, and its end.
///
/// When both sides dial at once, the lower rank's call goes through: it leaves the other's hello
/// unanswered, while the higher rank answers.
class connection {
 public:
  connection(const connection_context& context, peer_id peer) : context_(context), peer_(peer) {}

  /// Dials, unless a handshake is under way or done.
  void open() noexcept;

  void on_directory_entry(directory::entry found);
  void on_greeted(std::unique_ptr<handshake> incoming);

  /// Ends the link, once the transport has let go. A goodbye from the peer overrides `why`.
  void abort(failure why) noexcept;

  void say_goodbye() noexcept;

  /// Whether this process could exit now without the peer losing anything.
  [[nodiscard]] bool safe_to_close() const noexcept;

 private:
  using clock = std::chrono::steady_clock;

  void dial(const std::string& address);
  void dial_locally(const std::string& socket_name);
  void on_dialled(tcp_dial::outcome dialled);
  void say_hello(unique_fd socket);
  void on_refused();
  void retry_later();
  void follow(std::unique_ptr<handshake>& attempt);
  void on_outcome(std::unique_ptr<handshake>& attempt, handshake::outcome outcome);
  void proceed();
  void establish(handshake& attempt);
  void read_notes();
  void try_to_close();
  void go_down(failure why);

  [[nodiscard]] bool settled() const noexcept { return link_ || down_; }

  const connection_context& context_;
  peer_id peer_;
  bool wanted_ = false;
  bool down_ = false;
  /// The peer will not resend what we were not ready for, and has closed the link.
  bool given_up_ = false;

  /// From the look-up of the address until the attempt ends, including the pause before a retry.
  bool dialling_ = false;
  std::unique_ptr<tcp_dial> tcp_dial_;
  /// Where the last attempt went, for people.
  std::string tried_;
  std::optional<clock::time_point> first_failed_dial_;
  std::unique_ptr<handshake> outgoing_;
  std::unique_ptr<handshake> incoming_;
  /// What the directory or the transport said, held back while frames may still arrive.
  std::optional<failure> bad_news_;

  std::unique_ptr<channel> channel_;
  std::unique_ptr<transport_link> link_;
  std::optional<note> goodbye_;
  reactor::subscription timer_;
};

}  // namespace cofab::fabric
