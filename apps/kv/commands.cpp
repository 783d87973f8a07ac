#include "commands.hpp"

#include "resp.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

namespace kv {
namespace {

/// Whether `word` is `name`, which is in lower case, in any case.
bool is(std::string_view word, std::string_view name) {
  const auto lower = [](char each) { return each >= 'A' && each <= 'Z' ? each - 'A' + 'a' : each; };
  return std::ranges::equal(word, name, {}, lower);
}

void get(batch& work, request arguments) { work.add({verb::get, arguments[0]}); }

void set(batch& work, request arguments) { work.add({verb::set, arguments[0], arguments[1]}); }

void del(batch& work, request keys) {
  for (const std::string_view& key : keys) {
    work.add({verb::del, key}, /*ends_request=*/&key == &keys.back());
  }
}

/// `redis-cli --pipe` ends its input with this.
void echo(batch& work, request arguments) {
  std::string reply;
  resp::append_string(reply, arguments[0]);
  work.add_reply(reply);
}

void ping(batch& work, request arguments) {
  if (arguments.empty()) {
    work.add_reply(resp::pong);
  } else {
    echo(work, arguments);
  }
}

/// redis-benchmark asks whether anything is written to disk.
void config(batch& work, request arguments) {
  const std::string_view name = arguments[1];
  std::string reply;
  if (!is(arguments[0], "get")) {
    reply = resp::error("only CONFIG GET is supported");
  } else if (is(name, "save") || is(name, "appendonly")) {
    resp::append_array(reply, 2);
    resp::append_string(reply, name);
    resp::append_string(reply, is(name, "save") ? "" : "no");
  } else {
    resp::append_array(reply, 0);
  }
  work.add_reply(reply);
}

/// redis-cli asks for help texts, and does without.
void describe_commands(batch& work, request /*arguments*/) {
  std::string reply;
  resp::append_array(reply, 0);
  work.add_reply(reply);
}

/// A web page can make a browser post to loopback. The body must not run as commands.
void refuse_http(batch& /*work*/, request /*arguments*/) {
  throw resp::protocol_error("this is not an HTTP server");
}

struct command {
  std::string_view name;
  std::size_t min_arguments;
  std::size_t max_arguments;
  void (*add)(batch&, request);
};

constexpr std::size_t any = std::numeric_limits<std::size_t>::max();

constexpr std::array commands{
    command{"get", 1, 1, get},
    command{"set", 2, 2, set},
    command{"del", 1, any, del},
    command{"ping", 0, 1, ping},
    command{"echo", 1, 1, echo},
    command{"config", 2, 2, config},
    command{"command", 0, any, describe_commands},
    command{"post", 0, any, refuse_http},
    command{"host:", 0, any, refuse_http},
};

}  // namespace

void add_command(batch& work, request words) {
  const std::string_view name = words.front();
  const request arguments = words.subspan(1);
  const auto* const found =
      std::ranges::find_if(commands, [&](const command& each) { return is(name, each.name); });
  if (found == commands.end()) {
    work.add_reply(resp::error(fmt::format("unknown command '{}'", name.substr(0, 64))));
  } else if (arguments.size() < found->min_arguments || arguments.size() > found->max_arguments) {
    work.add_reply(resp::error(fmt::format("wrong number of arguments for '{}'", found->name)));
  } else {
    found->add(work, arguments);
  }
}

}  // namespace kv
