#include <arpa/inet.h>
#include <doctest/doctest.h>
#include <fmt/format.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <fstream>
#include <iterator>
#include <list>
#include <map>
#include <random>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "support/process.hpp"

namespace cofab::test {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using strings = std::vector<std::string>;

constexpr auto patience = 120s;
constexpr std::size_t mib = std::size_t{1} << 20;

const std::string ok = "+OK\r\n";
const std::string pong = "+PONG\r\n";
const std::string nil = "$-1\r\n";

std::string bulk(const std::string& text) {
  return fmt::format("${}\r\n", text.size()) + text + "\r\n";
}

std::string array(const strings& words) {
  std::string out = fmt::format("*{}\r\n", words.size());
  for (const std::string& word : words) {
    out += bulk(word);
  }
  return out;
}

std::string key(int number) { return fmt::format("key{}", number); }

std::string noise(std::size_t size, unsigned seed) {
  std::minstd_rand random(seed + 1);
  std::string bytes(size, '\0');
  std::ranges::generate(bytes, [&] { return static_cast<char>(random() >> 8); });
  return bytes;
}

template <class Condition>
bool eventually(Condition holds) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(2ms);
  }
  return true;
}

/// Where one rank said that it listens.
struct listener {
  pid_t pid = 0;
  std::string address;
  int port = 0;
};

command kv_job(int ranks, const strings& options, const strings& wrapper = {}) {
  command what{.arguments = {COFAB_COMMAND, "run", "-n", std::to_string(ranks), "--grace", "600"},
               .deadline = patience};
  what.arguments.insert(what.arguments.end(), wrapper.begin(), wrapper.end());
  what.arguments.emplace_back(COFAB_KV);
  what.arguments.insert(what.arguments.end(), options.begin(), options.end());
  return what;
}

/// The demo, on free ports.
class service {
 public:
  explicit service(int ranks, strings options = {}, const strings& wrapper = {})
      : job(kv_job(ranks, on_free_ports(std::move(options)), wrapper)), size(ranks) {
    const bool started = job.wait_for_out("\n", ranks);
    REQUIRE_MESSAGE(started, job.so_far().err);
  }

  listener operator[](int rank) const {
    const strings words = line_after(fmt::format("rank {} (pid ", rank));
    const std::string& where = words.at(3);
    const std::size_t colon = where.rfind(':');
    return {std::stoi(words.at(0)), where.substr(0, colon), std::stoi(where.substr(colon + 1))};
  }

  void stop() {
    job.signal(SIGTERM);
    expect_clean_end();
  }

  void expect_clean_end() {
    const outcome end = job.wait();
    CHECK(end.status == 0);
    CHECK(end.err == "");
    CHECK(occurrences(end.out, " stops with ") == size);
  }

  // From a rank's last words.
  [[nodiscard]] int keys_held(int rank) const { return std::stoi(farewell(rank).at(0)); }
  [[nodiscard]] int messages_answered(int rank) const { return std::stoi(farewell(rank).at(4)); }

  process job;
  int size;

 private:
  static strings on_free_ports(strings options) {
    options.insert(options.end(), {"--port", "0"});
    return options;
  }

  [[nodiscard]] strings farewell(int rank) const {
    return line_after(fmt::format("rank {} stops with ", rank));
  }

  [[nodiscard]] strings line_after(const std::string& start) const {
    const std::string& out = job.so_far().out;
    REQUIRE(out.find(start) != std::string::npos);
    const std::size_t from = out.find(start) + start.size();
    std::istringstream line(out.substr(from, out.find('\n', from) - from));
    return {std::istream_iterator<std::string>(line), {}};
  }
};

class client {
 public:
  explicit client(const listener& server)
      : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    REQUIRE(server.address.starts_with("127."));
    const timeval limit{.tv_sec = patience.count(), .tv_usec = 0};
    set_option(SOL_SOCKET, SO_RCVTIMEO, limit);
    set_option(SOL_SOCKET, SO_SNDTIMEO, limit);
    set_option(IPPROTO_TCP, TCP_NODELAY, 1);
    sockaddr_in to{};
    to.sin_family = AF_INET;
    to.sin_port = htons(static_cast<std::uint16_t>(server.port));
    ::inet_pton(AF_INET, server.address.c_str(), &to.sin_addr);
    REQUIRE(::connect(socket_, reinterpret_cast<sockaddr*>(&to), sizeof to) == 0);
  }
  ~client() { ::close(socket_); }
  client(const client&) = delete;
  client& operator=(const client&) = delete;

  /// A failure shows as a missing reply.
  void send(std::string_view bytes) const {
    ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  void end_input() const { ::shutdown(socket_, SHUT_WR); }
  void reset_on_close() const { set_option(SOL_SOCKET, SO_LINGER, linger{1, 0}); }

  /// Fewer bytes if the connection or the time ends first.
  std::string read(std::size_t size) {
    std::string bytes(size, '\0');
    std::size_t filled = 0;
    while (filled < size) {
      const ssize_t got = ::recv(socket_, bytes.data() + filled, size - filled, 0);
      if (got <= 0) {
        break;
      }
      filled += static_cast<std::size_t>(got);
    }
    bytes.resize(filled);
    return bytes;
  }

  /// One reply that is not an array.
  std::string reply() {
    std::string text;
    while (!text.ends_with("\r\n")) {
      const std::string next = read(1);
      if (next.empty()) {
        return text;
      }
      text += next;
    }
    if (text.starts_with('$') && text != nil) {
      text += read(std::stoul(text.substr(1)) + 2);
    }
    return text;
  }

  std::string say(std::string_view bytes) {
    send(bytes);
    return reply();
  }

  std::string call(const strings& words) { return say(array(words)); }

  /// Compares here, so that a failure does not print megabytes.
  bool receives(const std::string& expected) { return read(expected.size()) == expected; }

  [[nodiscard]] bool is_closed() const {
    char byte = 0;
    const ssize_t got = ::recv(socket_, &byte, 1, 0);
    return got == 0 || (got < 0 && errno == ECONNRESET);
  }

 private:
  template <class Value>
  void set_option(int level, int name, Value value) const {
    REQUIRE(::setsockopt(socket_, level, name, &value, sizeof value) == 0);
  }

  int socket_;
};

template <class Body>
void on_1_to_3_ranks(Body body, const strings& options = {}) {
  for (const int ranks : {1, 2, 3}) {
    CAPTURE(ranks);
    service kv(ranks, options);
    body(kv);
    kv.stop();
  }
}

/// Enough keys that every shard has some.
constexpr int spread = 24;

void store_spread(const listener& server, const std::string& value) {
  client user(server);
  for (int i = 0; i < spread; ++i) {
    REQUIRE(user.call({"SET", key(i), value}) == ok);
  }
}

std::string get_spread(int rounds) {
  std::string requests;
  for (int i = 0; i < rounds * spread; ++i) {
    requests += array({"GET", key(i % spread)});
  }
  return requests;
}

std::size_t peak_memory(pid_t pid) {
  std::ifstream status(fmt::format("/proc/{}/status", pid));
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  std::size_t kib = 0;
  status >> kib;
  REQUIRE(kib > 0);
  return kib * 1024;
}

outcome run_tool(const std::string& tool, const listener& server, const strings& arguments,
                 const std::string& input = "") {
  command what{.arguments = {tool, "-h", server.address, "-p", std::to_string(server.port)},
               .input = input,
               .deadline = patience};
  what.arguments.insert(what.arguments.end(), arguments.begin(), arguments.end());
  return run_process(what);
}

TEST_CASE("kv: what is stored through one rank is seen through every rank") {
  on_1_to_3_ranks([](service& kv) {
    store_spread(kv[0], "old");
    store_spread(kv[kv.size - 1], "new");
    for (int rank = 0; rank < kv.size; ++rank) {
      CHECK(kv[rank].address == "127.0.0.1");
      client user(kv[rank]);
      for (int i = 0; i < spread; ++i) {
        CHECK(user.call({"GET", key(i)}) == bulk("new"));
      }
      CHECK(user.call({"GET", "absent"}) == nil);
    }
  });
}

TEST_CASE("kv: DEL counts the keys that it removed, over all shards") {
  on_1_to_3_ranks([](service& kv) {
    store_spread(kv[0], "value");
    client user(kv[0]);
    CHECK(user.call({"DEL", key(0), "absent", key(0)}) == ":1\r\n");
    strings many{"DEL"};
    for (int i = 50'000; i >= 0; --i) {  // More answers than a shard gives at once.
      many.push_back(key(i));
    }
    CHECK(user.call(many) == fmt::format(":{}\r\n", spread - 1));
    CHECK(user.call({"GET", key(1)}) == nil);
  });
}

TEST_CASE("kv: thousands of keys outlast the removal of their neighbours") {
  service kv(2);
  client user(kv[0]);
  std::map<std::string, std::string> model;
  std::minstd_rand random(3);
  for (int round = 0; round < 100; ++round) {
    std::string requests;
    std::string expected;
    for (int i = 0; i < 200; ++i) {
      const std::string name = key(static_cast<int>(random() % 4000));
      requests += array({"GET", name});
      expected += model.contains(name) ? bulk(model[name]) : nil;
      if (i % 3 == 0) {
        requests += array({"DEL", name});
        expected += fmt::format(":{}\r\n", model.erase(name));
      } else {
        model[name] = std::to_string(random());
        requests += array({"SET", name, model[name]});
        expected += ok;
      }
    }
    user.send(requests);
    REQUIRE(user.receives(expected));
  }
  kv.stop();
  CHECK(kv.keys_held(0) + kv.keys_held(1) == std::ssize(model));
}

TEST_CASE("kv: keys and values may hold any bytes") {
  on_1_to_3_ranks([](service& kv) {
    client user(kv[0]);
    for (const std::string& name : {""s, "a\0b"s, "a\0c"s, "\r\n"s, noise(70'000, 0)}) {
      for (const std::string& value : {""s, "\r\n$-1\r\n\0"s, noise(mib / 2, 1)}) {
        CHECK(user.call({"SET", name, value}) == ok);
        user.send(array({"GET", name}));
        CHECK(user.receives(bulk(value)));
      }
    }
  });
}

TEST_CASE("kv: inline requests, in any letter case") {
  service kv(2);
  client user(kv[0]);
  CHECK(user.say("ping\n") == pong);
  CHECK(user.say("\r\n  \r\n*0\r\nPiNg hello\r\n") == bulk("hello"));
  CHECK(user.say("  sEt \t Name  it's \r\n") == ok);
  CHECK(user.call({"gEt", "Name"}) == bulk("it's"));
  CHECK(user.say("GET name\r\n") == nil);
  CHECK(user.say(R"(ECHO "a b\n\x00\"\xZ")"
                 "\r\n") == bulk("a b\n\0\"xZ"s));
  CHECK(user.say(R"(ECHO 'a\n\'')"
                 "\r\n") == bulk("a\\n'"));
  CHECK(user.say("ECHO \"\"\r\n") == bulk(""));
  kv.stop();
}

TEST_CASE("kv: a request may arrive a byte at a time") {
  service kv(2);
  client user(kv[0]);
  client other(kv[0]);
  for (const char byte : array({"SET", "a", "0123456789\r\n"}) + "GET a\r\n") {
    user.send({&byte, 1});
    CHECK(other.call({"PING"}) == pong);  // Gives the server a turn in which to read the byte.
  }
  user.end_input();
  CHECK(user.receives(ok + bulk("0123456789\r\n")));
  CHECK(user.is_closed());
  kv.stop();
}

TEST_CASE("kv: pipelines from many clients agree with a map, in order") {
  on_1_to_3_ranks([](service& kv) {
    struct user {
      explicit user(const listener& server) : link(server) {}
      client link;
      std::map<std::string, std::string> model;
      std::string expected;
    };
    std::list<user> users;
    for (int i = 0; i < 6; ++i) {
      users.emplace_back(kv[i % kv.size]);
    }
    std::minstd_rand random(1);
    for (int round = 0; round < 12; ++round) {
      int first_key = 0;
      for (auto& [link, model, expected] : users) {
        const auto any_key = [&] { return key(first_key + static_cast<int>(random() % 12)); };
        // A big value, so that shards answer in several parts.
        const std::string big = any_key();
        model[big] = noise(50'000, static_cast<unsigned>(random()));
        REQUIRE(link.call({"SET", big, model[big]}) == ok);

        std::string requests;
        expected.clear();
        for (int i = 0; i < 200; ++i) {
          const std::string name = any_key();
          const auto choice = random() % 20;
          if (choice < 2) {
            model[name] = std::to_string(random());
            requests += array({"SET", name, model[name]});
            expected += ok;
          } else if (choice < 3) {
            const std::string second = any_key();
            requests += array({"DEL", name, second});
            expected += fmt::format(":{}\r\n", model.erase(name) + model.erase(second));
          } else if (choice < 5) {
            requests += fmt::format("PING {}\r\n", i);
            expected += bulk(std::to_string(i));
          } else {
            requests += array({"GET", name});
            expected += model.contains(name) ? bulk(model[name]) : nil;
          }
        }
        link.send(requests);
        first_key += 100;
      }
      for (user& each : users) {
        REQUIRE(each.link.receives(each.expected));
      }
    }
  });
}

TEST_CASE("kv: a pipelined batch reaches each other shard as one message") {
  service kv(3);
  client user(kv[0]);
  std::string requests;
  std::string expected;
  for (int i = 0; i < spread; ++i) {  // Short enough for one TCP segment.
    requests += fmt::format("SET {0} v\r\nGET {0}\r\n", key(i));
    expected += ok + bulk("v");
  }
  user.send(requests);
  CHECK(user.receives(expected));
  kv.stop();
  CHECK(kv.messages_answered(0) == 0);
  CHECK(kv.messages_answered(1) == 1);
  CHECK(kv.messages_answered(2) == 1);
  CHECK(kv.keys_held(0) > 0);
  CHECK(kv.keys_held(0) + kv.keys_held(1) + kv.keys_held(2) == spread);
}

TEST_CASE("kv: a bad command gets one line of error, and the connection goes on") {
  service kv(1);
  client user(kv[0]);
  CHECK(user.call({"INCR", "a"}) == "-ERR unknown command 'INCR'\r\n");
  CHECK(user.call({"x\r\n+OK\r\n\0\x1b\xff{}"s}) == "-ERR unknown command 'x??+OK?????{}'\r\n");
  CHECK(user.call({std::string(100'000, 'x')}).size() < 100);
  for (const char* line : {"GET", "GET a b", "SET a", "SET a b EX 1", "DEL", "PING a b", "ECHO",
                           "CONFIG", "CONFIG SET a", "\"\""}) {
    CAPTURE(line);
    CHECK(user.say(line + "\r\n"s).starts_with("-ERR "));
  }
  CHECK(user.call({"GET", "a"}) == nil);
  kv.stop();
}

TEST_CASE("kv: a malformed request is answered after those before it, and ends the connection") {
  service kv(2);
  const strings malformed{"*x\r\n",
                          "*-1\r\n",
                          "*\r\n",
                          "*1\n",
                          "*99999999999\r\n",
                          std::string("*").append(40, '9'),
                          "*1\r\n:1\r\n",
                          "*1\r\n\r\n",
                          "*1\r\n$-1\r\n",
                          "*1\r\n$18446744073709551615\r\n",
                          "*1\r\n$2\r\nPING\r\n",
                          "GET \"a\r\n",
                          "GET \"a\\\n",
                          "GET 'a'b\r\n",
                          "POST / HTTP/1.1\r\n",
                          "host: localhost\r\n"};
  for (const std::string& bytes : malformed) {
    CAPTURE(bytes);
    client user(kv[0]);
    CHECK(user.say("GET after\r\n" + bytes + "SET after 1\r\n") == nil);
    const std::string error = user.reply();
    CHECK(error.starts_with("-ERR Protocol error: "));
    CHECK(error.find_first_of("\r\n") == error.size() - 2);
    CHECK(user.is_closed());
  }
  CHECK(client(kv[1]).call({"GET", "after"}) == nil);
  kv.stop();
}

TEST_CASE("kv: damaged requests do no harm") {
  service kv(2);
  std::minstd_rand random(2);
  for (int i = 0; i < 300; ++i) {
    std::string bytes = array({"SET", "a", "b"}) + "GET \"\\x61\"\r\n" + array({"DEL", "a", "b"});
    for (int damage = 0; damage < 3; ++damage) {
      const char wrong = "*$\r\n\"'\\-09 \xff"[random() % 13];
      bytes[random() % bytes.size()] = wrong;
    }
    client user(kv[i % 2]);
    user.send(bytes);
    user.end_input();
    user.read(4096);
    REQUIRE(user.is_closed());
  }
  kv.stop();
}

TEST_CASE("kv: --max-request limits each request, not the pipeline") {
  service kv(2, {"--max-request", "1KiB"});
  const std::string longest = array({"SET", "k", std::string(996, 'v')});
  REQUIRE(longest.size() == 1024);
  client user(kv[0]);
  user.send(longest + longest + longest);
  CHECK(user.receives(ok + ok + ok));

  for (const std::string& bytes :
       {array({"SET", "k", std::string(997, 'v')}), "*2\r\n$3\r\nGET\r\n$1025\r\n"s,
        array(strings(500, "DEL")), std::string(1025, 'x'), std::string(1024, 'x') + "\n",
        array({"SET", "k", std::string(mib, 'v')})}) {
    client greedy(kv[0]);
    CHECK(greedy.say(bytes) == "-ERR Protocol error: a request is limited to 1024 bytes\r\n");
    CHECK(greedy.is_closed());
  }
  kv.stop();
}

TEST_CASE("kv: --max-clients turns the next client away until one leaves") {
  service kv(1, {"--max-clients", "2"});
  std::list<client> users;
  CHECK(users.emplace_back(kv[0]).call({"PING"}) == pong);
  CHECK(users.emplace_back(kv[0]).call({"PING"}) == pong);
  client extra(kv[0]);
  CHECK(extra.reply() == "-ERR max number of clients reached\r\n");
  CHECK(extra.is_closed());
  users.pop_back();
  CHECK(eventually([&] { return client(kv[0]).call({"PING"}) == pong; }));
  kv.stop();
}

TEST_CASE("kv: a client that does not read costs little memory and delays nobody") {
  on_1_to_3_ranks([](service& kv) {
    const std::string value = noise(mib / 2, 3);
    store_spread(kv[0], value);
    std::map<pid_t, std::size_t> before;
    for (int rank = 0; rank < kv.size; ++rank) {
      before[kv[rank].pid] = peak_memory(kv[rank].pid);
    }

    client hoarder(kv[0]);
    hoarder.send(get_spread(60));  // Asks for 720 MiB.
    CHECK(hoarder.receives(bulk(value)));
    client other(kv[0]);
    for (int i = 0; i < 200; ++i) {
      REQUIRE(other.call({"GET", key(spread + i)}) == nil);
    }
    for (const auto& [pid, peak] : before) {
      CHECK(peak_memory(pid) < peak + 150 * mib);  // Sanitizers need most of this.
    }
    for (int i = 0; i < 2 * spread; ++i) {
      REQUIRE(hoarder.receives(bulk(value)));
    }
  });
}

TEST_CASE("kv: clients that vanish give their places back") {
  const auto body = [](service& kv) {
    store_spread(kv[kv.size - 1], noise(mib / 4, 4));
    for (const bool reset : {false, true}) {
      for (const std::string& bytes :
           {""s, "SET half do"s, "*3\r\n$3\r\nSET\r\n$4\r\nhalf\r\n$4\r\ndo"s, get_spread(20)}) {
        std::list<client> users;
        // Succeeds only when both places are free.
        REQUIRE(eventually([&] {
          users.clear();
          return users.emplace_back(kv[0]).call({"GET", "half"}) == nil &&
                 users.emplace_back(kv[0]).call({"GET", "half"}) == nil;
        }));
        users.front().send(bytes);
        users.back().send(get_spread(20));
        CHECK(users.back().read(10).size() == 10);
        if (reset) {
          users.front().reset_on_close();
        }
      }
    }
  };
  on_1_to_3_ranks(body, {"--max-clients", "2"});
}

TEST_CASE("kv: keys of a dead shard get errors, and the others are still served") {
  // The launcher ends a job in which a rank fails, so a shell hides the death.
  const strings shield{"sh", "-c", R"("$@" || echo "status $?")", "sh"};
  for (const int ranks : {2, 3}) {
    CAPTURE(ranks);
    service kv(ranks, {}, shield);
    store_spread(kv[0], "value");
    client user(kv[0]);

    // The first batch is likely to be waiting for the shard when it dies.
    REQUIRE(::kill(kv[1].pid, SIGSTOP) == 0);
    REQUIRE(eventually([&] {
      std::string pid, name, state;
      std::ifstream(fmt::format("/proc/{}/stat", kv[1].pid)) >> pid >> name >> state;
      return state == "T";
    }));
    user.send(get_spread(1));
    CHECK(client(kv[0]).call({"PING"}) == pong);
    REQUIRE(::kill(kv[1].pid, SIGKILL) == 0);
    for (int i = 0; i < spread; ++i) {
      const std::string reply = user.reply();
      CHECK((reply == bulk("value") || reply == "-ERR shard 1 is down\r\n"));
    }
    REQUIRE(kv.job.wait_for_err("carries on without shard 1", ranks - 1));

    strings lost;
    strings kept;
    for (int i = 0; i < spread; ++i) {
      (user.call({"GET", key(i)}) == bulk("value") ? kept : lost).push_back(key(i));
    }
    REQUIRE(!lost.empty());
    REQUIRE(!kept.empty());
    CHECK(user.call({"SET", lost[0], "x"}) == "-ERR shard 1 is down\r\n");
    CHECK(user.call({"DEL", lost[0], kept[0]}) == "-ERR shard 1 is down\r\n");
    CHECK(user.call({"DEL", kept[0], kept.at(1)}) == ":1\r\n");

    REQUIRE(::kill(kv[0].pid, SIGTERM) == 0);
    const outcome end = kv.job.wait();
    CHECK(end.status == 0);
    CHECK(occurrences(end.out, "status 137") == 1);
    CHECK(occurrences(end.out, "status") == 1);
  }
}

TEST_CASE("kv: a signal to the launcher or to any one rank ends all ranks with status 0") {
  for (const int ranks : {1, 2, 3}) {
    for (int target = -1; target < ranks; ++target) {
      CAPTURE(ranks);
      CAPTURE(target);
      service kv(ranks);
      store_spread(kv[0], noise(mib / 2, 5));
      client idle(kv[0]);
      CHECK(idle.call({"PING"}) == pong);
      client halfway(kv[0]);
      halfway.send("*2\r\n$3\r\nGET");
      client not_reading(kv[ranks - 1]);
      not_reading.send(get_spread(10));
      CHECK(not_reading.read(1) == "$");

      const int signal = (ranks + target) % 2 == 0 ? SIGINT : SIGTERM;
      REQUIRE(::kill(target < 0 ? kv.job.pid() : kv[target].pid, signal) == 0);
      kv.expect_clean_end();
      CHECK(idle.is_closed());
    }
  }
}

TEST_CASE("kv: --bind chooses the address, and rank r listens on --port + r") {
  // The ports come from a server of ours, which holds them on 127.0.0.1 only.
  service holder(1);
  const int port = holder[0].port;
  const std::string address = fmt::format("127.77.{}.{}", port / 256, port % 256);
  process job(kv_job(2, {"--bind", address, "--port", std::to_string(port - 1)}));
  if (job.wait_for_out("\n", 2)) {
    CHECK(occurrences(job.so_far().out, fmt::format("{}:{}\n", address, port - 1)) == 1);
    CHECK(client({.address = address, .port = port}).call({"SET", "a", "b"}) == ok);
    CHECK(client(holder[0]).call({"GET", "a"}) == nil);
    job.signal(SIGTERM);
    CHECK(job.wait().status == 0);
  } else {  // Another program has the lower port on all addresses.
    CHECK(occurrences(job.wait().err, fmt::format("port {}: ", port - 1)) == 1);
  }
  holder.stop();
}

TEST_CASE("kv: a rank that cannot listen says why and fails the job") {
  service holder(1);
  const std::string taken = std::to_string(holder[0].port);
  const outcome clash = run_process(kv_job(1, {"--port", taken}));
  CHECK(clash.status == 1);
  CHECK(occurrences(clash.err, "cannot listen on 127.0.0.1 port " + taken) == 1);
  holder.stop();

  const outcome nonsense = run_process(kv_job(2, {"--bind", "nowhere", "--port", "0"}));
  CHECK(nonsense.status == 1);
  CHECK(occurrences(nonsense.err, "cannot listen on nowhere") >= 1);

  for (const char* option : {"--port=65536", "--max-request=2GiB", "--max-clients=0"}) {
    CAPTURE(option);
    const outcome refused = run_process({.arguments = {COFAB_KV, "--bind=nowhere", option}});
    CHECK(refused.status != 0);
    CHECK(occurrences(refused.err, "--help") == 1);
  }
}

TEST_CASE("kv: redis-cli works, with arguments, a script and --pipe") {
  on_1_to_3_ranks([](service& kv) {
    const listener last = kv[kv.size - 1];
    CHECK(run_tool("redis-cli", kv[0], {"set", "greeting", "hello world"}).out == "OK\n");
    CHECK(run_tool("redis-cli", last, {"get", "greeting"}).out == "hello world\n");
    CHECK(run_tool("redis-cli", last, {}, "ping\nset a 1\ndel a greeting b\n").out ==
          "PONG\nOK\n2\n");
    const outcome piped = run_tool("redis-cli", kv[0], {"--pipe"}, get_spread(100));
    CHECK(piped.status == 0);
    CHECK(occurrences(piped.out, fmt::format("errors: 0, replies: {}", 100 * spread)) == 1);
  });
}

TEST_CASE("kv: redis-benchmark runs without a warning") {
  on_1_to_3_ranks([](service& kv) {
    for (const char* depth : {"1", "16"}) {
      const outcome run = run_tool(
          "redis-benchmark", kv[0],
          {"-t", "ping,set,get", "-n", "800", "-c", "10", "-r", "1000", "-P", depth, "--csv"});
      CHECK(run.status == 0);
      CHECK(run.err == "");
      CHECK(occurrences(run.out, "\n") == 5);
    }
  });
}

}  // namespace
}  // namespace cofab::test
