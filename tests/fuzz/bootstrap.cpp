// The launcher's directory against hostile clients, and a rank's side against a hostile launcher.

#include "fabric/bootstrap/directory.hpp"
#include "fabric/bootstrap/directory_protocol.hpp"
#include "fabric/bootstrap/directory_server.hpp"
#include "fabric/bootstrap/rendezvous/conversation.hpp"
#include "fabric/connect/whereabouts.hpp"
#include "fuzz/targets.hpp"
#include "support/variable.hpp"

#include <vector>

namespace cofab::fuzz {
namespace {

using namespace fabric::directory_protocol;
using fabric::unique_fd;

constexpr std::uint32_t ranks = 3;

/// Mostly well formed. With a `key`, it is signed whatever it holds.
void send_packet(choices& input, const unique_fd& socket, const fabric::secret* key) {
  packet made;
  made.what = static_cast<kind>(input.below(4) != 0 ? 1 + input.below(2) : input.below(12));
  made.rank = input.below(ranks + 1);
  if (input.below(4) == 0) {
    made.text = input.raw<decltype(made.text)>();
  }
  std::array<packet, 2> room{made};
  if (input.below(8) == 0) {
    input.damage(std::as_writable_bytes(std::span(room).first(1)));
  }
  if (key != nullptr) {
    room[0].proof = room[0].expected_proof(*key);
  }
  const std::size_t size = input.below(16) == 0 ? input.number() % sizeof room : sizeof made;
  ::send(socket.get(), room.data(), size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

std::string value_of(const std::vector<std::string>& environment, std::string_view name) {
  const auto found = std::ranges::find_if(
      environment, [&](const std::string& each) { return each.starts_with(name); });
  return found->substr(name.size() + 1);
}

void attack_launcher(choices& input, milestones& reached) {
  fabric::directory_server server(ranks);
  const std::string address = value_of(server.environment(0), address_variable);
  const fabric::secret key(value_of(server.environment(0), secret_variable));
  // The first is a stranger.
  std::array<unique_fd, 5> clients;
  while (!input.empty()) {
    const std::size_t who = input.below(clients.size());
    unique_fd& client = clients[who];
    const std::uint32_t action = input.below(16);
    if (action == 0) {
      client = {};
    } else if (action == 1) {
      server.rank_exited(static_cast<int>(input.below(ranks)));
    } else if (action < 10) {
      if (!client) {
        client = fabric::connect_locally(address, SOCK_SEQPACKET | SOCK_NONBLOCK);
      }
      send_packet(input, client, who != 0 ? &key : nullptr);
    } else {
      server.serve();
      for (packet answer; client && ::recv(client.get(), &answer, sizeof answer, 0) > 0;) {
        require(who != 0 || answer.what == kind::refused, "a stranger learns nothing");
        reached.insert("answer " + std::to_string(static_cast<int>(answer.what)));
      }
    }
  }
  server.serve();
  const std::vector<int> gone = server.departures();
  require(std::set(gone.begin(), gone.end()).size() == gone.size(), "a rank departs once");
}

void attack_rank(choices& input, milestones& reached) {
  fabric::local_listener listener(SOCK_SEQPACKET);
  const test::variable address(address_variable, listener.name().c_str());
  const test::variable size(size_variable, "3");
  const test::variable rank(rank_variable, "0");
  const test::variable secret(secret_variable, "the secret of a job under attack");
  fabric::reactor events;
  const auto directory = fabric::find_directory(events, {});
  unique_fd launcher = listener.accept();

  std::set<fabric::peer_id> asked;
  if (input.below(4) == 0) {
    send_packet(input, launcher, nullptr);
  } else {
    const packet welcome{.what = kind::accepted, .text = {}};
    ::send(launcher.get(), &welcome, sizeof welcome, 0);
  }
  try {
    directory->publish("nowhere", [&](fabric::peer_id peer, const fabric::directory::entry&) {
      require(asked.erase(peer) == 1, "only a look-up is answered, and once");
      reached.emplace("an entry");
    });
  } catch (const error&) {
    reached.emplace("a refusal");
    return;
  }
  for (int actions = 0; actions < 64 && !input.empty(); ++actions) {
    if (input.below(3) == 0) {
      directory->look_up(*asked.insert(input.below(ranks)).first);
    } else if (input.flip()) {
      send_packet(input, launcher, nullptr);
    } else {
      events.dispatch();
    }
  }
  launcher = {};
  while (events.dispatch()) {
  }
  require(asked.empty(), "every look-up ends once the launcher is gone");
  directory->withdraw();
}

/// One end of a rendezvous hears sealed messages with any contents, which may be damaged after.
void attack_rendezvous(choices& input, milestones& reached) try {
  using namespace fabric::rendezvous;
  using side = conversation::side;
  const fabric::secret key("the secret of a job under attack");
  const fabric::secret guess("a guess");
  const bool at_master = input.flip();
  const bool is_stranger = input.below(8) == 0;
  conversation victim(key, at_master ? side::master : side::member, ranks);
  conversation attacker(is_stranger ? guess : key, at_master ? side::member : side::master, ranks);
  attacker.feed(victim.opening());
  attacker.next();
  for (std::string words = attacker.opening(); !input.empty();) {
    if (input.below(8) == 0) {
      input.damage(std::as_writable_bytes(std::span(words)));
    }
    const std::size_t pause = std::min<std::size_t>(input.number(), words.size());
    for (const std::string& part : {words.substr(0, pause), words.substr(pause)}) {
      victim.feed(part);
      while (const auto heard = victim.next()) {
        require(!is_stranger, "a stranger is not heard");
        require((heard->what == message::kind::share) == at_master &&
                    heard->texts.size() == (heard->what == message::kind::table ? ranks : 1),
                "a message has the form that its receiver expects");
        for (const std::string& text : heard->texts) {
          require(text.size() <= fabric::directory::longest_address, "a text is short");
        }
        reached.emplace("a message");
      }
    }
    message next{static_cast<message::kind>(input.below(5)), input.below(5), input.below(5),
                 input.below(20), std::vector<std::string>(input.flip() ? 1 : input.below(5))};
    for (std::string& text : next.texts) {
      text.resize(input.number() % 2048);
    }
    words = attacker.seal(next);
  }
} catch (const fabric::rendezvous::stranger&) {
  reached.emplace("a stranger");
}

/// What a rank has published. It is only read, and never dialled.
void read_address(choices& input, milestones& reached) {
  constexpr std::array<std::string_view, 10> pieces{"1f,name", ",",   "127.0.0.1", "[::1]", ":",
                                                    "4711",    "%lo", "[",         "]",     "::"};
  std::string text;
  while (!input.empty()) {
    const std::size_t piece = input.below(pieces.size() + 4);
    text += piece < pieces.size() ? pieces[piece] : std::string(1, input.raw<char>());
  }
  if (const auto place = fabric::whereabouts::parse(text)) {
    require(fabric::whereabouts::parse(place->str()).has_value(), "an address can be passed on");
    reached.emplace("an address");
  }
}

}  // namespace

void bootstrap(choices input, milestones& reached) {
  constexpr std::array attacks{attack_launcher, attack_rank, attack_rendezvous, read_address};
  attacks[input.below(attacks.size())](input, reached);
}

}  // namespace cofab::fuzz
