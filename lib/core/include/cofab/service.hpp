#pragma once

#include <cofab/comm.hpp>
#include <cofab/task.hpp>

#include <memory>
#include <source_location>
#include <string>

/// Connections between processes that were started independently.
///
/// A connection is a `comm` of two ranks. It closes when its last handle is gone, counting the
/// communicators and windows that were made from it. Keep a handle for as long as an operation on
/// it exists.
namespace cofab {
namespace detail {

class listening_post;

}  // namespace detail

/// The two ranks of a connection.
inline constexpr int server_rank = 0;
inline constexpr int client_rank = 1;

/// Where a service takes its clients. Copies refer to the same listener, which closes when the last
/// is gone. Any thread may use it.
class listener {
 public:
  listener() = default;

  /// As `connect` takes it, with the port that the system chose. Empty for an empty handle.
  [[nodiscard]] std::string address() const;

  /// Yields the next client that has shown the secret. It may have left or died since.
  ///
  /// Fails with `peer_closed` once the listener is closed. Cancelling loses no client.
  task<comm> accept(std::source_location where = std::source_location::current()) const;

  /// Stops listening, and disconnects the clients that have not been accepted. The others go on.
  void close() const noexcept;

  // For the library's use.
  explicit listener(std::shared_ptr<detail::listening_post> post) noexcept
      : post_(std::move(post)) {}

 private:
  std::shared_ptr<detail::listening_post> post_;
};

/// Listens at "host:port" for clients that hold `secret`. Port 0 picks a free one. `any` is any
/// communicator of this runtime; its other ranks take no part.
///
/// Fails with `invalid_argument` for an empty secret, or an address that is malformed, in use or
/// not this host's. Cancelling leaves nothing open.
task<listener> listen(comm any, std::string address, std::string secret);

/// Connects to the service at "host:port". Completes once the server's runtime has answered,
/// which need not wait for `accept`.
///
/// Fails with `peer_failed` if nothing listens there or its host is silent for `peer_timeout`, and
/// with `handshake_refused` for another secret or version, or a server that has no room. A server
/// that is busy is waited for. An empty secret or a bad address gives `invalid_argument`.
/// Cancelling ends the attempt at once.
task<comm> connect(comm any, std::string address, std::string secret,
                   std::source_location where = std::source_location::current());

/// Closes a connection for all its handles. Buffered messages are delivered first, transfers under
/// way finish, and all else that waits on either side fails with `peer_closed`.
///
/// Completes when the other side needs nothing more from this process, or is gone. Cancelling ends
/// only the wait. Fails with `invalid_argument` for a communicator of a job.
task<> disconnect(comm connection);

}  // namespace cofab
