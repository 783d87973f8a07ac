#include "batch.hpp"

#include "buffers.hpp"
#include "resp.hpp"

#include <fmt/core.h>

#include <utility>

namespace kv {

batch::batch(cluster& shards) : shards_(shards), lanes_(static_cast<std::size_t>(shards.size())) {}

void batch::add_reply(std::string_view reply) {
  ready_replies_ += reply;
  steps_.push_back({.ready_bytes = reply.size()});
}

void batch::add(const operation& next, bool ends_request) {
  lane& traffic = lanes_[static_cast<std::size_t>(shards_.owner_of(next.key))];
  wire::append(traffic.operations, next);
  steps_.push_back({.source = &traffic, .ends_request = ends_request});
}

cofab::task<> batch::advance(std::string& out) {
  std::vector<cofab::task<>> questions;
  for (int owner = 0; owner < shards_.size(); ++owner) {
    lane& traffic = lanes_[static_cast<std::size_t>(owner)];
    if (!traffic.must_ask()) {
      continue;
    }
    if (owner == shards_.rank()) {
      shards_.local().execute(traffic.unanswered(), traffic.answers);
      traffic.unread = traffic.answers;
    } else {
      questions.push_back(ask(owner, traffic));
    }
  }
  co_await cofab::when_all(questions);
  merge(out);
}

cofab::task<> batch::ask(int owner, lane& traffic) {
  const auto asked =
      co_await cofab::as_result(shards_.ask(owner, traffic.unanswered(), traffic.answers));
  if (asked) {
    traffic.unread = traffic.answers;
  } else {
    traffic.down = true;
  }
}

void batch::merge(std::string& out) {
  for (; steps_merged_ < steps_.size(); ++steps_merged_) {
    const step& next = steps_[steps_merged_];
    if (next.source == nullptr) {
      out.append(ready_replies_, ready_bytes_merged_, next.ready_bytes);
      ready_bytes_merged_ += next.ready_bytes;
    } else if (next.source->must_ask()) {
      return;
    } else {
      take_answer(*next.source, next.ends_request, out);
    }
  }
  clear();
}

void batch::take_answer(lane& source, bool ends_request, std::string& out) {
  std::string_view rest = source.unanswered();
  const verb what = wire::take_operation(rest).what;
  source.answered = source.operations.size() - rest.size();

  answer given;
  if (source.down) {
    tally_.lost_shard = &source - lanes_.data();
  } else {
    given = wire::take_answer(source.unread);
    tally_.found += given.found ? 1 : 0;
  }
  if (!ends_request) {
    return;
  }

  const tally total = std::exchange(tally_, {});
  if (total.lost_shard) {
    out += resp::error(fmt::format("shard {} is down", *total.lost_shard));
  } else if (what == verb::set) {
    out += resp::ok;
  } else if (what == verb::del) {
    resp::append_integer(out, total.found);
  } else if (given.found) {
    resp::append_string(out, given.value);
  } else {
    out += resp::nil;
  }
}

void batch::clear() {
  for (lane& traffic : lanes_) {
    recycle(traffic.operations);
    recycle(traffic.answers);
    traffic.answered = 0;
    traffic.down = false;
  }
  recycle(steps_);
  recycle(ready_replies_);
  steps_merged_ = ready_bytes_merged_ = 0;
}

}  // namespace kv
