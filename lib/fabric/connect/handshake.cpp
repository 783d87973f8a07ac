#include "fabric/connect/handshake.hpp"

#include "fabric/phrases.hpp"

#include <fmt/core.h>

namespace cofab::fabric {

handshake::handshake(const identity& self, reactor& events, unique_fd socket)
    : self_(self),
      channel_(std::make_unique<channel>(events, std::move(socket))),
      step_(step::awaiting_hello),
      shared_memory_(self.links.memory_domain != 0 && !channel_->own_address()) {}

handshake::handshake(const identity& self, reactor& events, unique_fd socket, peer_id peer,
                     const secret& key, std::optional<local_terms> service)
    : handshake(self, events, std::move(socket)) {
  step_ = step::awaiting_answer;
  peer_ = peer;
  key_ = &key;
  service_ = service;
  send({});  // If this fails, the channel reports that it has closed.
}

handshake::outcome handshake::advance() {
  if (const auto opening = channel_->peek<preamble>()) {
    if (step_ == step::greeted || opening->magic != preamble{}.magic) {
      return refuse(errc::handshake_refused, "does not speak the cofab protocol");
    }
    if (opening->version != protocol_version) {
      channel_->send(bytes_of(preamble{}));
      return refuse(errc::handshake_refused, phrases::speaks_version(opening->version));
    }
  }
  if (const auto theirs = channel_->peek<greeting>()) {
    return on_greeting(*theirs, channel_->consume());
  }
  if (channel_->fell_silent()) {
    refusal_ = silence_on(*channel_);
    return outcome::refused;
  }
  return channel_->closed() ? outcome::interrupted : outcome::pending;
}

handshake::outcome handshake::on_greeting(const greeting& theirs,
                                          std::vector<unique_fd> descriptors) {
  const bool first = step_ == step::awaiting_hello;
  if (!same_signature(theirs.proof, theirs.expected_proof(*key_, transcript_)) ||
      theirs.to != self_.rank || theirs.from >= self_.size || theirs.from == self_.rank ||
      (!first && theirs.from != peer_)) {
    // Unsigned, so a stranger learns nothing; the other side draws the same conclusion from it.
    channel_->send(bytes_of(greeting{}));
    return refuse(errc::handshake_refused, "does not share this process's secret");
  }
  transcript_ = theirs.proof;
  peer_ = theirs.from;
  shared_memory_ = shared_memory_ && theirs.shared_memory != 0;
  same_memory_domain_ =
      self_.links.memory_domain != 0 && theirs.memory_domain == self_.links.memory_domain;
  their_context_ = theirs.context;
  if (theirs.redirection != 0 && step_ == step::awaiting_answer && service_ &&
      could_share_memory()) {
    redirection_ = theirs.reason.str();
    return outcome::redirected;
  }
  if (theirs.refusal != 0) {
    return refuse(errc::handshake_refused, "refused the connection: " + theirs.reason.str());
  }
  if (first) {
    step_ = step::greeted;
    return outcome::greeted;
  }

  const bool dialled = step_ == step::awaiting_answer;
  try {
    // Both sides know the answer's signature, and only they can sign it again.
    std::uint64_t token = 0;
    std::memcpy(&token, key_->sign({bytes_of(dialled ? transcript_ : answer_proof_)}).data(),
                sizeof token);
    const greeting proof = dialled ? make_offer(true) : greeting{};
    link_ =
        self_.links.choose_transport(shared_memory_, *channel_)
            .open({own_terms().peer, dialled, theirs.terms, ours_, descriptors, token, *channel_});
    if (dialled) {
      send(proof);  // If this fails, the connection hears of it as it would a moment later.
    }
    return outcome::established;
  } catch (const error& cause) {
    return dialled ? refuse_and_tell(cause) : refuse(cause);
  }
}

handshake::outcome handshake::answer(std::optional<local_terms> service) {
  service_ = service;
  try {
    step_ = step::awaiting_proof;
    const bool sent = send(make_offer(false));
    answer_proof_ = transcript_;
    return sent ? outcome::pending : outcome::interrupted;
  } catch (const error& cause) {
    return refuse_and_tell(cause);
  }
}

void handshake::redirect(std::string_view socket_name) {
  greeting ours;
  ours.refusal = ours.redirection = 1;
  ours.reason = decltype(ours.reason)(socket_name);
  send(ours);
}

void handshake::say_goodbye() noexcept {
  if (answered()) {
    channel_->send(bytes_of(note{note::kind::goodbye}));
  }
}

greeting handshake::make_offer(bool dialled) {
  greeting ours;
  ours.terms = self_.links.choose_transport(shared_memory_, *channel_)
                   .make_offer(own_terms().peer, dialled, *channel_, ours_);
  return ours;
}

bool handshake::send(greeting ours) {
  ours.from = self_.rank;
  ours.to = peer_;
  ours.shared_memory = shared_memory_ ? 1 : 0;
  ours.memory_domain = self_.links.memory_domain;
  ours.context = own_terms().context;
  ours.nonce = random_value<signature>();
  ours.proof = transcript_ = ours.expected_proof(*key_, transcript_);
  return channel_->send(bytes_of(ours), ours_.descriptors);
}

handshake::outcome handshake::refuse(errc code, std::string reason) {
  refusal_ = {code, std::move(reason)};
  return outcome::refused;
}

handshake::outcome handshake::refuse(const error& cause) {
  refusal_ = failure_from(cause);
  return outcome::refused;
}

handshake::outcome handshake::refuse_and_tell(const error& cause) {
  greeting ours;
  ours.refusal = 1;
  ours.reason = decltype(ours.reason)(detail::context_of(cause));
  send(ours);
  return refuse(cause);
}

failure silence_on(const channel& lost) {
  return {errc::peer_failed, fmt::format("is on a host that has fallen silent{}", lost.location())};
}

failure failure_from(const error& cause) {
  return {detail::errc_of(cause),
          fmt::format("cannot be connected ({})", detail::context_of(cause))};
}

}  // namespace cofab::fabric
