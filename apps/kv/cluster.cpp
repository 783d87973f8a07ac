#include "cluster.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <functional>

namespace kv {
namespace {

std::string_view text_of(const cofab::message& received) {
  const auto text = received.as<char>();
  return {text.data(), text.size()};
}

}  // namespace

int cluster::owner_of(std::string_view key) const {
  return static_cast<int>(std::hash<std::string_view>{}(key) % static_cast<std::size_t>(size()));
}

cofab::task<> cluster::ask(int peer, std::string_view operations, std::string& answers) {
  const cofab::tag label{next_tag_++};
  // The receive starts first, so that the peer never waits to be rid of its answer.
  const auto exchange = co_await cofab::when_all(answers_.recv(peer, label),
                                                 questions_.send(peer, label, operations));
  answers = text_of(std::get<cofab::message>(exchange));
}

cofab::task<> cluster::answer_questions(int peer) {
  std::string answers;
  while (true) {
    const cofab::message question = co_await questions_.recv(peer, cofab::any_tag);
    local_.execute(text_of(question), answers);
    ++questions_served_;
    co_await answers_.send(peer, question.status().tag, answers);
  }
}

cofab::task<> cluster::serve(int peer, cofab::scope& service) {
  const auto ending = co_await cofab::as_result(answer_questions(peer));
  if (ending.error() == cofab::errc::peer_closed) {
    service.cancel();
  } else if (ending.error() == cofab::errc::peer_failed) {
    fmt::print(stderr, "rank {} carries on without shard {}\n", rank(), peer);
  } else {
    std::rethrow_exception(ending.exception());
  }
}

}  // namespace kv
