#pragma once

#include "fabric/connect/ip_address.hpp"
#include "fabric/link.hpp"
#include "fabric/reactor.hpp"

#include <cstring>
#include <optional>
#include <vector>

namespace cofab::fabric {

/// What follows the handshake on a channel.
struct note {
  enum class kind : std::uint32_t { wake_up = 1, goodbye, memory, gave_up, no_link };

  kind what;
  /// With `goodbye`: the sender's final frame count, if some frames may still be on their way.
  std::uint32_t has_count = 0;
  std::uint32_t frame_count = 0;
  /// With `goodbye` on a link: how far its sender had received.
  std::uint32_t frames_received = 0;
  /// With `memory`, which comes with a descriptor: what it is for.
  std::uint32_t label = 0;
};

/// The socket beside a link. It carries the handshake, wake-ups, memory and the goodbye, and
/// through it the kernel tells us when the peer's process or host is gone.
///
/// Over TCP there are no wake-ups and no memory. What is left always fits the peer's socket, so a
/// peer that does not read never closes its window, which the kernel would take for silence.
class channel {
 public:
  channel(reactor& events, unique_fd socket);
  ~channel();
  channel(const channel&) = delete;
  channel& operator=(const channel&) = delete;

  /// Called when there may be something to read, or the channel has closed. It may destroy this.
  void on_ready(reactor::callback handler) { handler_ = std::move(handler); }

  /// Returns false if the peer is gone, or has hundreds of notes or descriptors yet to read.
  bool send(bytes message, std::span<const unique_fd> descriptors = {}) noexcept;

  /// The next message, once all of it is here. It stays until `consume`.
  template <class Message>
  std::optional<Message> peek() {
    if (!fill(sizeof(Message))) {
      return std::nullopt;
    }
    Message message;
    std::memcpy(&message, buffer_.data(), sizeof message);
    return message;
  }

  /// Drops the message, and returns the descriptors that came with it.
  std::vector<unique_fd> consume() noexcept;

  /// Whether `peek` has found that nothing more will come.
  [[nodiscard]] bool closed() const noexcept { return closed_; }

  /// Whether it closed because the peer's host stopped answering.
  [[nodiscard]] bool fell_silent() const noexcept { return fell_silent_; }

  /// Empty for a Unix socket.
  [[nodiscard]] const std::optional<ip_address>& own_address() const noexcept {
    return own_address_;
  }

  /// For people: " at 10.0.0.2:4711", or nothing for a Unix socket.
  [[nodiscard]] std::string location() const {
    return peer_address_ ? " at " + peer_address_->str() : "";
  }

  /// Stops calling the handler.
  void mute() noexcept;

  /// 0 if the peer's process is not visible from here.
  [[nodiscard]] pid_t peer_process() const noexcept { return process_ ? pid_ : 0; }
  [[nodiscard]] bool peer_has_exited() const noexcept;

 private:
  bool fill(std::size_t size);
  void note_error(int number) noexcept;

  unique_fd socket_;
  std::optional<ip_address> own_address_;
  std::optional<ip_address> peer_address_;
  pid_t pid_;
  /// A forked child may keep the socket open after the peer has died; this notices all the same.
  unique_fd process_;
  reactor::callback handler_;
  reactor::subscription socket_watch_;
  reactor::subscription process_watch_;
  std::vector<std::byte> buffer_;
  std::vector<unique_fd> descriptors_;
  bool closed_ = false;
  bool fell_silent_ = false;
  bool exit_signalled_ = false;
};

}  // namespace cofab::fabric
