#include "fabric/bootstrap/directory_server.hpp"

#include "fabric/bootstrap/directory_protocol.hpp"
#include "fabric/reactor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <optional>

namespace cofab::fabric {

using namespace directory_protocol;

/// A rank may run several runtimes, one after another. Its n-th meets the n-th of the others.
class directory_server::state {
 public:
  explicit state(int size) : ranks_(static_cast<std::size_t>(size)) {}

  [[nodiscard]] std::vector<std::string> environment(int rank) const {
    return {fmt::format("{}={}", rank_variable, rank),
            fmt::format("{}={}", size_variable, ranks_.size()),
            fmt::format("{}={}", address_variable, listener_.name()),
            fmt::format("{}={}", secret_variable, secret_text_)};
  }

  [[nodiscard]] const std::string& name() const noexcept { return listener_.name(); }
  reactor& events() noexcept { return events_; }

  void rank_exited(std::uint32_t rank) {
    rank_state& exited = ranks_.at(rank);
    exited.exited = true;
    if (exited.client >= 0) {
      read_requests(exited.client);
    }
    if (exited.client >= 0) {
      disconnect(exited.client);
    }
    answer_waiting(rank);
  }

  [[nodiscard]] std::vector<int> departures() const {
    std::vector<int> order;
    for (const kind how : {kind::vanished, kind::left}) {
      std::ranges::copy_if(departures_, std::back_inserter(order), [&](int rank) {
        return ranks_[static_cast<std::size_t>(rank)].runs.back().what == how;
      });
    }
    return order;
  }

 private:
  struct client {
    unique_fd socket;
    reactor::subscription watch;
    std::optional<std::uint32_t> rank;
    std::size_t run = 0;
    std::deque<packet> unsent;
  };

  struct rank_state {
    /// The answer to `look_up` for each runtime that it has had.
    std::vector<packet> runs;
    int client = -1;
    bool exited = false;
    std::vector<int> waiting_clients;
  };

  void accept_clients() {
    while (unique_fd socket = listener_.accept()) {
      const int id = socket.get();
      client& added = clients_[id];
      added.socket = std::move(socket);
      added.watch = events_.watch(
          id,
          [this, id] {
            write_answers(clients_.at(id));
            read_requests(id);
          },
          EPOLLIN | EPOLLOUT | EPOLLET);
    }
  }

  void read_requests(int id) {
    while (true) {
      packet request;
      const ssize_t size = recv(id, &request, sizeof request, 0);
      if (size < 0 && errno == EAGAIN) {
        return;
      }
      if (size <= 0 || !serve(id, request, static_cast<std::size_t>(size))) {
        disconnect(id);
        return;
      }
    }
  }

  /// Returns whether to keep the connection.
  bool serve(int id, const packet& request, std::size_t size) {
    client& asker = clients_.at(id);
    if (request.version != protocol_version || size != sizeof request) {
      return refuse(asker, "the request is malformed");
    }
    if (!asker.rank) {
      return join(id, request);
    }
    if (request.what == kind::look_up && request.rank < ranks_.size()) {
      if (!answer_look_up(asker, request.rank)) {
        ranks_[request.rank].waiting_clients.push_back(id);
      }
      return true;
    }
    if (request.what == kind::leave) {
      end_run(asker, kind::left);
      reply(asker, kind::accepted);
      return true;
    }
    return false;
  }

  bool join(int id, const packet& request) {
    client& joiner = clients_.at(id);
    if (request.what != kind::join || request.rank >= ranks_.size() ||
        !same_signature(request.proof, request.expected_proof(secret_))) {
      return refuse(joiner, "this process does not hold the job's secret");
    }
    rank_state& rank = ranks_[request.rank];
    if (rank.client >= 0) {
      read_requests(rank.client);  // It may have ended unnoticed.
    }
    if (rank.client >= 0 || rank.exited) {
      return refuse(joiner,
                    rank.exited ? "this rank has exited" : "this rank has a runtime already");
    }
    joiner.rank = request.rank;
    joiner.run = rank.runs.size();
    rank.client = id;
    rank.runs.push_back({.what = kind::listening, .rank = request.rank, .text = request.text});
    std::erase(departures_, static_cast<int>(request.rank));
    reply(joiner, kind::accepted);
    answer_waiting(request.rank);
    return true;
  }

  /// Returns false if the answer is not known yet.
  bool answer_look_up(client& asker, std::uint32_t about) {
    const rank_state& rank = ranks_[about];
    if (asker.run < rank.runs.size()) {
      send(asker, rank.runs[asker.run]);
    } else if (rank.exited) {
      send(asker, {.what = kind::never_joined, .rank = about, .text = {}});
    } else {
      return false;
    }
    return true;
  }

  void answer_waiting(std::uint32_t about) {
    std::erase_if(ranks_[about].waiting_clients,
                  [&](int id) { return answer_look_up(clients_.at(id), about); });
  }

  void end_run(client& ended, kind how) {
    if (const auto rank = std::exchange(ended.rank, std::nullopt)) {
      ranks_[*rank].runs.back().what = how;
      ranks_[*rank].client = -1;
      departures_.push_back(static_cast<int>(*rank));
      for (rank_state& other : ranks_) {
        std::erase(other.waiting_clients, ended.socket.get());
      }
    }
  }

  void disconnect(int id) {
    end_run(clients_.at(id), kind::vanished);
    clients_.erase(id);
  }

  static bool refuse(client& to, std::string_view reason) {
    reply(to, kind::refused, reason);
    return false;
  }

  static void reply(client& to, kind what, std::string_view text = {}) {
    send(to, {.what = what, .text = decltype(packet::text)(text)});
  }

  static void send(client& to, const packet& answer) {
    to.unsent.push_back(answer);
    write_answers(to);
  }

  static void write_answers(client& to) {
    while (!to.unsent.empty() &&
           ::send(to.socket.get(), &to.unsent.front(), sizeof(packet), MSG_NOSIGNAL) > 0) {
      to.unsent.pop_front();
    }
  }

  std::string secret_text_ = secret::generate();
  secret secret_{secret_text_};
  reactor events_;
  local_listener listener_{SOCK_SEQPACKET};
  reactor::subscription listener_watch_ =
      events_.watch(listener_.descriptor(), [this] { accept_clients(); }, EPOLLIN | EPOLLET);
  std::map<int, client> clients_;
  std::vector<rank_state> ranks_;
  std::vector<int> departures_;
};

directory_server::directory_server(int size) : state_(std::make_unique<state>(size)) {}
directory_server::~directory_server() = default;

std::vector<std::string> directory_server::environment(int rank) const {
  return state_->environment(rank);
}

std::string directory_server::job_name() const { return state_->name(); }

int directory_server::descriptor() const noexcept { return state_->events().descriptor(); }

void directory_server::serve() {
  while (state_->events().dispatch()) {
  }
}

void directory_server::rank_exited(int rank) {
  state_->rank_exited(static_cast<std::uint32_t>(rank));
}

std::vector<int> directory_server::departures() const { return state_->departures(); }

}  // namespace cofab::fabric
