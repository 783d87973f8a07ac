#pragma once

#include "fabric/connect/address_book.hpp"
#include "fabric/connect/session.hpp"
#include "fabric/connect/tcp.hpp"

#include <chrono>

namespace cofab::fabric {

/// What all connections of a process share.
struct connection_context {
  const identity& self;
  reactor& events;
  address_book& addresses;
  link_events& listener;
  std::chrono::nanoseconds patience;
};

/// The life of our relation to one peer: finding it, the handshake, and then a session.
///
/// When both sides dial at once, the lower rank's call goes through: it leaves the other's hello
/// unanswered, while the higher rank answers.
class connection {
 public:
  connection(const connection_context& context, peer_id peer) : context_(context), peer_(peer) {}

  /// Dials, unless a handshake is under way or done.
  void open() noexcept;

  void on_directory_entry(address_book::entry found);
  void on_greeted(std::unique_ptr<handshake> incoming);

  // As in `session`.
  void abort(failure why) noexcept;
  void say_goodbye() noexcept;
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
  void go_down(failure why);
  void stop_trying() noexcept;

  [[nodiscard]] bool settled() const noexcept { return session_ || down_; }

  const connection_context& context_;
  peer_id peer_;
  bool wanted_ = false;
  bool down_ = false;

  /// From the look-up of the address until the attempt ends, including the pause before a retry.
  bool dialling_ = false;
  std::unique_ptr<tcp_dial> tcp_dial_;
  /// Where the last attempt went, for people.
  std::string tried_;
  std::optional<clock::time_point> first_failed_dial_;
  std::unique_ptr<handshake> outgoing_;
  std::unique_ptr<handshake> incoming_;
  /// What the directory said, held back while the peer's own call may still go through.
  std::optional<failure> bad_news_;
  reactor::subscription timer_;

  std::optional<session> session_;
};

}  // namespace cofab::fabric
