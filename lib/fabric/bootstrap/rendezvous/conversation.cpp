#include "fabric/bootstrap/rendezvous/conversation.hpp"

#include "fabric/bootstrap/directory.hpp"
#include "fabric/phrases.hpp"
#include "fabric/wire.hpp"

#include <algorithm>

namespace cofab::fabric::rendezvous {
namespace {

struct opening_words {
  std::array<char, 4> magic{'c', 'f', 'r', 'v'};
  std::uint32_t version = protocol_version;
  signature nonce{};
};

/// The body follows, as a length and the bytes of each text, and then a signature.
struct frame_header {
  message::kind what;
  std::uint32_t rank;
  std::uint32_t size;
  std::uint32_t detail;
  std::uint32_t body_size;
};

using text_length = std::uint32_t;

template <class T>
std::string as_text(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Takes a `T` from the front of `rest`, if there is enough.
template <class T>
std::optional<T> take(std::string_view& rest) noexcept {
  if (rest.size() < sizeof(T)) {
    return std::nullopt;
  }
  T value;
  rest.copy(reinterpret_cast<char*>(&value), sizeof value);
  rest.remove_prefix(sizeof value);
  return value;
}

void require(bool holds, const char* complaint = "does not speak cofab's rendezvous protocol") {
  if (!holds) {
    throw stranger(complaint);
  }
}

std::vector<std::string> texts_in(std::string_view body, std::size_t count) {
  std::vector<std::string> texts;
  while (texts.size() < count) {
    const auto length = take<text_length>(body);
    require(length && *length <= std::min(body.size(), directory::longest_address));
    texts.emplace_back(body.substr(0, *length));
    body.remove_prefix(*length);
  }
  require(body.empty());
  return texts;
}

}  // namespace

conversation::conversation(const secret& key, side ours, std::uint32_t size)
    : key_(key), ours_(ours), size_(size) {}

std::string conversation::opening() const { return as_text(opening_words{.nonce = our_nonce_}); }

std::string conversation::seal(const message& out) {
  std::string body;
  for (const std::string& text : out.texts) {
    body += as_text(static_cast<text_length>(text.size())) + text;
  }
  const frame_header header{out.what, out.rank, out.size, out.detail,
                            static_cast<std::uint32_t>(body.size())};
  const std::string frame = as_text(header) + body;
  return frame + as_text(proof(ours_, sent_++, frame));
}

std::string conversation::refusal() {
  return as_text(frame_header{message::kind::verdict, 0, 0, 0, 0}) + as_text(signature{});
}

std::optional<message> conversation::next() {
  if (!opened_) {
    read_opening();
  }
  std::string_view rest = unread_;
  const auto header = opened_ ? take<frame_header>(rest) : std::nullopt;
  if (!header) {
    return std::nullopt;
  }
  using enum message::kind;
  require(ours_ == side::master ? header->what == share
                                : header->what == table || header->what == verdict);
  const std::size_t count = header->what == table ? size_ : 1;
  require(header->body_size <= count * (sizeof(text_length) + directory::longest_address));
  if (rest.size() < header->body_size + sizeof(signature)) {
    return std::nullopt;
  }

  const std::string_view frame(unread_.data(), sizeof(frame_header) + header->body_size);
  rest.remove_prefix(header->body_size);
  const side theirs = ours_ == side::master ? side::member : side::master;
  require(same_signature(*take<signature>(rest), proof(theirs, received_++, frame)),
          "has a different COFAB_SECRET, MASTER_PORT or TORCHELASTIC_RUN_ID");
  require(header->what != verdict ||
          (header->detail > 0 && header->detail < static_cast<std::uint32_t>(errc::exception)));
  message in{header->what, header->rank, header->size, header->detail,
             texts_in(frame.substr(sizeof(frame_header)), count)};
  unread_.erase(0, unread_.size() - rest.size());
  return in;
}

void conversation::read_opening() {
  std::string_view rest = unread_;
  if (const auto theirs = take<opening_words>(rest)) {
    require(theirs->magic == opening_words{}.magic);
    if (theirs->version != protocol_version) {
      throw stranger(phrases::speaks_version(theirs->version));
    }
    their_nonce_ = theirs->nonce;
    opened_ = true;
    unread_.erase(0, sizeof(opening_words));
  }
}

signature conversation::proof(side from, std::uint32_t number, std::string_view frame) const {
  const bool from_us = from == ours_;
  return key_.sign({bytes_of(opening_words{.nonce = from_us ? our_nonce_ : their_nonce_}),
                    bytes_of(from_us ? their_nonce_ : our_nonce_), bytes_of(from), bytes_of(number),
                    std::as_bytes(std::span(frame))});
}

}  // namespace cofab::fabric::rendezvous
