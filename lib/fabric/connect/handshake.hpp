#pragma once

#include "fabric/connect/greeting.hpp"

namespace cofab::fabric {

/// Which links a process can open.
struct link_abilities {
  /// As in `network`.
  std::uint64_t memory_domain;
  /// The transport to use once both sides have said whether they allow shared memory.
  std::function<transport&(bool shared_memory, const channel&)> choose_transport;
};

/// Who we are in a handshake.
struct identity {
  peer_id rank;
  peer_id size;
  /// What our callers must hold.
  const secret& key;
  link_abilities links;
};

/// How this process will know the other side of a handshake.
struct local_terms {
  peer_id peer = 0;
  /// For a service's connection, and otherwise 0.
  std::uint32_t context = 0;
};

/// A local error as the reason why a peer is out of reach.
failure failure_from(const error& cause);

/// What to report of a channel that `fell_silent`.
failure silence_on(const channel& lost);

/// One attempt to turn a socket into a link. Its owner calls `advance` when the channel is ready.
class handshake {
 public:
  enum class outcome {
    pending,
    greeted,  // A member of the job has called. Call `answer`, now or later.
    established,
    redirected,   // A service wants to be called at `redirection`.
    interrupted,  // The socket closed. Another attempt may work.
    refused,      // No attempt will work; see `refusal`.
  };

  /// Waits for a hello on an accepted socket.
  handshake(const identity& self, reactor& events, unique_fd socket);

  /// Says hello to `peer`, whose callers must hold `key`.
  handshake(const identity& self, reactor& events, unique_fd socket, peer_id peer,
            const secret& key, std::optional<local_terms> service = {});

  outcome advance();
  outcome answer(std::optional<local_terms> service = {});

  // In place of `answer`.
  outcome refuse_and_tell(const error& cause);
  void redirect(std::string_view socket_name);

  /// Tells a dialler that may already count the link as open that we are leaving.
  void say_goodbye() noexcept;

  [[nodiscard]] peer_id peer() const noexcept { return peer_; }
  [[nodiscard]] local_terms own_terms() const noexcept {
    return service_.value_or(local_terms{peer_});
  }
  [[nodiscard]] std::uint32_t their_context() const noexcept { return their_context_; }
  [[nodiscard]] const std::string& redirection() const noexcept { return redirection_; }

  /// Whether a caller over TCP would get shared memory if it called our Unix socket.
  [[nodiscard]] bool could_share_memory() const noexcept {
    return same_memory_domain_ && channel_->own_address();
  }

  [[nodiscard]] bool answered() const noexcept { return step_ == step::awaiting_proof; }
  [[nodiscard]] const failure& refusal() const noexcept { return refusal_; }
  channel& side_channel() noexcept { return *channel_; }

  /// For an established handshake. The link refers to the channel.
  std::unique_ptr<channel> take_channel() noexcept { return std::move(channel_); }
  std::unique_ptr<transport_link> take_link() noexcept { return std::move(link_); }

 private:
  enum class step { awaiting_hello, greeted, awaiting_answer, awaiting_proof };

  outcome on_greeting(const greeting& theirs, std::vector<unique_fd> descriptors);
  bool send(greeting ours);
  greeting make_offer(bool dialled);
  outcome refuse(errc code, std::string reason);
  outcome refuse(const error& cause);

  const identity& self_;
  const secret* key_ = &self_.key;
  std::unique_ptr<channel> channel_;
  std::unique_ptr<transport_link> link_;
  step step_;
  peer_id peer_ = 0;
  std::optional<local_terms> service_;
  std::uint32_t their_context_ = 0;
  std::string redirection_;
  bool shared_memory_;
  bool same_memory_domain_ = false;
  signature transcript_{};
  signature answer_proof_{};
  link_makings ours_;
  failure refusal_{};
};

}  // namespace cofab::fabric
