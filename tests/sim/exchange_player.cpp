#include "sim/players.hpp"

#include <algorithm>
#include <set>

namespace cofab::test::generated {
namespace {

constexpr std::uint64_t finishing_tag = 3;

std::set<int> receivers_of(const std::vector<planned_send>& sends) {
  std::set<int> ranks;
  for (const planned_send& each : sends) {
    ranks.insert(each.to);
  }
  return ranks;
}

}  // namespace

task<> dawdle(duration length) {
  if (length != duration::zero()) {
    co_await sleep_for(length);
  }
}

bool gave_up(const detail::outcome& ending) {
  if (!ending && ending.error() != errc::timed_out && ending.error() != errc::receiver_not_ready) {
    std::rethrow_exception(ending.exception());
  }
  return !ending;
}

exchange_player::exchange_player(const comm& ranks, lane_model& model)
    : ranks_(ranks),
      model_(model),
      inbox_(largest_message),
      persistent_(ranks.persistent_recv(any_source, any_tag, inbox_)) {}

task<> exchange_player::play(const exchange_round& round) {
  co_await when_all(send_all(round), receive_all(round));
}

task<> exchange_player::send_all(const exchange_round& round) {
  const std::vector<planned_send>& planned = round.sends[static_cast<std::size_t>(ranks_.rank())];
  std::vector<task<>> sends;
  sends.reserve(planned.size());
  for (const planned_send& each : planned) {
    sends.push_back(send(each));
  }
  co_await when_all(std::move(sends));
  for (const int to : receivers_of(planned)) {
    const planned_send last{
        to, finishing_tag, round.finishing_size, round.finishing_mode, false, 1, {}, {}};
    for (bool sent = false; !sent;) {
      sent = co_await send_one(last);
    }
  }
  co_await ranks_.flush();
}

task<> exchange_player::send(planned_send planned) {
  co_await dawdle(planned.delay);
  for (int copy = 0; copy < planned.copies; ++copy) {
    co_await send_one(planned);
  }
}

task<bool> exchange_player::send_one(planned_send planned) {
  buffer data(planned.size);
  const tag label{planned.tag};
  const duration limit = planned.timeout.value_or(duration::max());
  const ledger::id message =
      model_.messages.start_send(ranks_.rank(), planned.to, planned.tag, data);
  result<> ending;
  if (planned.persistent) {
    auto handle = ranks_.persistent_send(planned.to, label, data, planned.mode);
    ending = co_await as_result(with_timeout(handle, limit));
  } else if (planned.mode == send_mode::buffered && !planned.timeout) {
    // Awaited directly, it can take the fast path.
    try {
      co_await ranks_.bsend(planned.to, label, data);
    } catch (const error&) {
      ending = result<>(std::current_exception());
    }
  } else if (planned.mode == send_mode::buffered) {
    ending = co_await as_result(with_timeout(ranks_.bsend(planned.to, label, data), limit));
  } else {
    send_op op = planned.mode == send_mode::standard ? ranks_.send(planned.to, label, data)
                                                     : ranks_.ssend(planned.to, label, data);
    if (planned.timeout) {
      ending = co_await as_result(with_timeout(op, limit));
    } else {
      ending = co_await as_result(op);
    }
  }
  const bool delivered = !gave_up(ending);
  model_.messages.end_send(message, delivered);
  std::ranges::fill(data, std::byte{0xee});
  co_return delivered;
}

task<> exchange_player::receive_all(const exchange_round& round) {
  for (int from = 0; from < ranks_.size(); ++from) {
    unfinished_[from] +=
        receivers_of(round.sends[static_cast<std::size_t>(from)]).contains(ranks_.rank()) ? 1 : 0;
  }
  std::vector<task<>> receives;
  for (const planned_receive& each : round.receives[static_cast<std::size_t>(ranks_.rank())]) {
    receives.push_back(receive(each));
  }
  co_await when_all(std::move(receives));
  while (std::ranges::any_of(unfinished_, [](const auto& each) { return each.second > 0; })) {
    co_await receive_any(round.persistent_receive);
  }
}

task<> exchange_player::receive(planned_receive planned) {
  using enum planned_receive::form;
  const source_filter from = planned.from ? source_filter(*planned.from) : any_source;
  const tag_filter label = planned.tag ? tag_filter(tag{*planned.tag}) : any_tag;
  co_await dawdle(planned.delay);
  if (planned.how == after_probe) {
    static_cast<void>(co_await as_result(with_timeout(ranks_.probe(from, label), planned.timeout)));
  }
  test::buffer data = blank(planned.capacity);
  const ledger::id number = model_.messages.start_receive(ranks_.rank(), planned.from, planned.tag);
  detail::outcome ending;
  std::optional<status> about;
  if (planned.how == owning) {
    const auto got = co_await as_result(with_timeout(ranks_.recv(from, label), planned.timeout));
    if (got) {
      note(number, got->bytes(), got->status());
    }
    ending = got;
  } else if (planned.how == attempt) {
    const auto got = co_await as_result(ranks_.try_recv(from, label, data));
    about = got ? *got : std::nullopt;
    ending = got;
  } else {
    const auto got =
        co_await as_result(with_timeout(ranks_.recv(from, label, data), planned.timeout));
    about = got ? std::optional(*got) : std::nullopt;
    ending = got;
  }
  // A rank that has finished the program may have left.
  if (about || ending.error() == errc::truncated) {
    note(number, std::span(data).first(about ? about->bytes : data.size()), about);
  } else if (ending.error() != errc::peer_closed) {
    std::ignore = gave_up(ending);
    model_.untouched.push_back(std::move(data));
  }
}

task<> exchange_player::receive_any(bool persistent) {
  // A wildcard would fail once the others have left.
  const bool alone = std::ranges::all_of(unfinished_, [this](const auto& each) {
    return each.second <= 0 || each.first == ranks_.rank();
  });
  const ledger::id number = model_.messages.start_receive(
      ranks_.rank(), alone ? std::optional(ranks_.rank()) : std::nullopt, {});
  status about;
  if (alone) {
    about = co_await ranks_.recv(ranks_.rank(), any_tag, inbox_);
  } else if (persistent) {
    about = co_await persistent_;
  } else {
    about = co_await ranks_.recv(any_source, any_tag, inbox_);
  }
  note(number, std::span(inbox_).first(std::min(about.bytes, inbox_.size())), about);
}

void exchange_player::note(ledger::id receive, std::span<const std::byte> data,
                           std::optional<status> about) {
  const status message = model_.messages.end_receive(receive, data, about);
  unfinished_[message.source] -= message.tag.value == finishing_tag ? 1 : 0;
}

}  // namespace cofab::test::generated
