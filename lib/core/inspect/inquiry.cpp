#include "core/inspect/inquiry.hpp"

#include "core/inspect/json.hpp"
#include "core/inspect/process_status.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace cofab::detail {
namespace {

rank_state silent_rank(int rank, int process) {
  const char letter = status_of(process).state;
  rank_state state;
  state.rank = rank;
  state.process = process;
  // Without a number, it is a process of another PID namespace.
  state.doing = letter == 'T' || letter == 't'                   ? activity::stopped
                : letter == 'Z' || (letter == 0 && process != 0) ? activity::ended
                                                                 : activity::computing;
  return state;
}

}  // namespace

inquiry::inquiry(const job_endpoints& ranks) {
  for (const endpoint& each : ranks) {
    fabric::unique_fd socket = fabric::connect_locally(each.name(), SOCK_STREAM | SOCK_NONBLOCK);
    if (!socket) {
      if (errno == EAGAIN) {  // Its queue is full of earlier questions.
        answers_.push_back(silent_rank(each.rank, each.process));
      } else if (errno != ECONNREFUSED) {
        fabric::throw_system_error("asking a rank for its state");
      }
      continue;
    }
    // Anybody can choose a name, but not these.
    if (const ucred owner = fabric::credentials_of_peer(socket.get()); owner.uid == geteuid()) {
      const auto asked = open_.insert(open_.end(), {each.rank, owner.pid, std::move(socket)});
      asked->watch = events_.watch(asked->socket.get(), [this, asked] { read(asked); });
    }
  }
  last_news_ = clock::now();
}

void inquiry::read(std::list<question>::iterator asked) {
  std::array<char, 16384> piece;
  ssize_t size = 0;
  while ((size = ::read(asked->socket.get(), piece.data(), piece.size())) > 0) {
    asked->answer.append(piece.data(), static_cast<std::size_t>(size));
  }
  if (size == 0 || errno != EAGAIN) {
    // One that closes without an answer has left.
    if (std::optional<rank_state> state = decode_answer(asked->answer)) {
      state->rank = asked->rank;
      state->process = asked->process;
      answers_.push_back(*std::move(state));
    }
    open_.erase(asked);
  }
  last_news_ = clock::now();
}

bool inquiry::advance() {
  while (events_.dispatch()) {
  }
  return open_.empty();
}

bool inquiry::advance(std::chrono::nanoseconds patience) {
  return advance() || clock::now() - last_news_ >= patience ||
         std::ranges::all_of(open_, [](const question& each) {
           return silent_rank(each.rank, each.process).doing != activity::computing;
         });
}

std::vector<rank_state> inquiry::states() const {
  std::vector<rank_state> all;
  for (const question& each : open_) {
    all.push_back(silent_rank(each.rank, each.process));
  }
  // Last, so that an answer counts for more than a socket that a forked child has kept open.
  all.insert(all.end(), answers_.begin(), answers_.end());
  return all;
}

job_report report_on(const job_endpoints& ranks, std::chrono::nanoseconds patience) {
  constexpr int milliseconds_per_look = 10;
  inquiry asking(ranks);
  while (!asking.advance(patience)) {
    pollfd news{asking.descriptor(), POLLIN, 0};
    poll(&news, 1, milliseconds_per_look);
  }
  return make_report(asking.states(), ranks.front().size, settling_time);
}

}  // namespace cofab::detail
