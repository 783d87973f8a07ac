#include "sim/ledger.hpp"

#include "support/data.hpp"

#include <algorithm>
#include <cstring>

namespace cofab::test::generated {
namespace {

/// What follows the number of a message.
std::span<const std::byte> body_of(ledger::id message, std::size_t size) {
  constexpr std::size_t variations = 4093;
  static const buffer noise = test::pattern(largest_message + variations);
  return std::span(noise).subspan(message % variations, size - sizeof message);
}

}  // namespace

ledger::id ledger::start_send(int from, int to, std::uint64_t label, std::span<std::byte> data) {
  const auto message = static_cast<id>(sends_.size());
  sends_.push_back({from, to, label, data.size()});
  std::memcpy(data.data(), &message, sizeof message);
  std::ranges::copy(body_of(message, data.size()), data.begin() + sizeof message);
  return message;
}

void ledger::end_send(id message, bool delivered) { sends_[message].delivered = delivered; }

ledger::id ledger::start_receive(int at, std::optional<int> from,
                                 std::optional<std::uint64_t> label) {
  receives_.push_back({at, from, label});
  return static_cast<id>(receives_.size() - 1);
}

status ledger::end_receive(id receive, std::span<const std::byte> data,
                           std::optional<status> about) {
  id number = ~id{0};
  std::memcpy(&number, data.data(), std::min(data.size(), sizeof number));
  if (number >= sends_.size()) {
    found_.expect(false, "a receive got a message that nobody sent");
    return {};
  }
  sent& message = sends_[number];
  const std::span<const std::byte> body = body_of(number, data.size());
  found_.expect(std::memcmp(data.data() + sizeof number, body.data(), body.size()) == 0,
                "a message arrived with the wrong data");
  found_.expect(!std::exchange(message.receive, receive), "a message arrived twice");
  found_.expect(receives_[receive].matches(message),
                "a receive got a message that it did not ask for");
  found_.expect(about ? about->source == message.from && about->tag.value == message.label &&
                            about->bytes == message.size
                      : data.size() < message.size,
                "a receive described its message wrongly");
  return {message.from, tag{message.label}, message.size};
}

/// A receive that had matched a message which never came has let later ones pass meanwhile.
bool ledger::may_have_lost_its_turn(const pattern& receive) const {
  return std::ranges::any_of(
      sends_, [&](const sent& message) { return !message.receive && receive.matches(message); });
}

void ledger::audit(bool complete) const {
  for (auto first = sends_.begin(); first != sends_.end(); ++first) {
    found_.expect(!first->receive || first->delivered != false, "a withdrawn message arrived");
    found_.expect(!complete || first->receive || first->delivered == false, "a message was lost");
    if (!first->receive) {
      continue;
    }
    for (auto second = first + 1; second != sends_.end(); ++second) {
      if (second->from == first->from && second->receive && second->receive < first->receive) {
        const pattern& early = receives_[*second->receive];
        found_.expect(!early.matches(*first) || may_have_lost_its_turn(early),
                      "a message overtook an earlier one");
      }
    }
  }
}

}  // namespace cofab::test::generated
