#include "sim/players.hpp"

#include <algorithm>
#include <numeric>

namespace cofab::test::generated {
namespace {

using style = epoch_round::kind;
using verb = planned_access::kind;

words operands_of(const planned_access& access) {
  words made(access.count);
  std::iota(made.begin(), made.end(), access.stamp);
  return made;
}

/// The reference model of a window. Returns what the elements held before.
words perform(const planned_access& access, std::span<word> strip) {
  const std::span<word> elements = strip.subspan(access.offset, access.count);
  words before(elements.begin(), elements.end());
  if (access.what == verb::accumulate || access.what == verb::fetch_add) {
    std::ranges::transform(before, operands_of(access), elements.begin(), std::plus());
  } else if (access.what != verb::get) {
    std::ranges::copy(operands_of(access), elements.begin());
  }
  return before;
}

}  // namespace

epoch_player::epoch_player(const comm& ranks, lane_model& model, const lane& plan)
    : ranks_(ranks),
      rank_(static_cast<std::size_t>(ranks.rank())),
      model_(model),
      plan_(plan),
      ours_(static_cast<std::size_t>(ranks.size()) * plan.strip),
      theirs_(static_cast<std::size_t>(ranks.size()), words(plan.strip)) {}

task<> epoch_player::open() {
  if (plan_.strip != 0 && plan_.attached) {
    memory_ = ours_;
    window_ = co_await window<word>::attach(ranks_, memory_);
  } else if (plan_.strip != 0) {
    window_ = co_await window<word>::allocate(ranks_, ours_.size());
  }
}

task<> epoch_player::close() {
  if (plan_.strip != 0) {
    co_await window_.close();
  }
}

task<> epoch_player::play(const epoch_round& round) {
  if (round.style == style::pscw) {
    co_await play_pscw(round);
  } else if (round.style == style::fence) {
    const fence_epoch<word> epoch = co_await window_.fence();
    co_await access_all(epoch, round);
    co_await epoch.close();
  } else {
    co_await ranks_.barrier();
    if (!round.targets[rank_].empty()) {
      co_await play_lock(round);
    }
    co_await ranks_.barrier();
  }
  co_await check_as_target(round);
}

task<> epoch_player::play_pscw(const epoch_round& round) {
  std::vector<int> origins;
  for (int origin = 0; origin < ranks_.size(); ++origin) {
    if (std::ranges::count(round.targets[static_cast<std::size_t>(origin)], ranks_.rank()) != 0) {
      origins.push_back(origin);
    }
  }
  const exposure_epoch<word> exposure = co_await window_.post(origins);
  const access_epoch<word> access = co_await window_.start(round.targets[rank_]);
  co_await access_all(access, round);
  // A wait that is cancelled leaves the epoch open.
  const duration limit = round.timeout.value_or(duration::max());
  const result<> completed = co_await as_result(with_timeout(access.complete(), limit));
  if (gave_up(completed)) {
    co_await access.complete();
  }
  const result<> waited = co_await as_result(with_timeout(exposure.wait(), limit));
  if (gave_up(waited)) {
    co_await exposure.wait();
  }
}

task<lock_epoch<word>> epoch_player::lock(const epoch_round& round) {
  if (round.style == style::lock_all) {
    co_return co_await window_.lock_all();
  }
  const lock_mode mode =
      round.style == style::exclusive_lock ? lock_mode::exclusive : lock_mode::shared;
  co_return co_await window_.lock(round.targets[rank_].front(), mode);
}

task<> epoch_player::play_lock(const epoch_round& round) {
  lock_epoch<word> epoch;
  auto first =
      co_await as_result(with_timeout(lock(round), round.timeout.value_or(duration::max())));
  if (gave_up(first)) {
    epoch = co_await lock(round);
  } else {
    epoch = std::move(*first);
  }
  // A rank that dies, or is cut off, loses its lock without knowing.
  int& holders = model_.holders[round.targets[rank_].front()];
  model_.found.expect(holders++ == 0 || round.style != style::exclusive_lock || model_.has_losses,
                      "two ranks held an exclusive lock");
  co_await access_all(epoch, round);
  co_await epoch.flush();
  --holders;
  co_await epoch.unlock();
}

task<> epoch_player::access_all(const remote_access<word>& epoch, const epoch_round& round) {
  for (const planned_access& access : round.accesses[rank_]) {
    const words before = perform(access, theirs_[static_cast<std::size_t>(access.target)]);
    const std::size_t offset = rank_ * plan_.strip + access.offset;
    words data = operands_of(access);
    if (access.what == verb::put) {
      co_await epoch.put(access.target, offset, data);
    } else if (access.what == verb::put_notify) {
      co_await epoch.put_notify(access.target, offset, data, tag{access.stamp});
    } else if (access.what == verb::accumulate) {
      co_await epoch.accumulate(access.target, offset, data, sum);
    } else if (access.what == verb::get) {
      co_await epoch.get(access.target, offset, data);
    } else {
      data.front() = co_await epoch.fetch_add(access.target, offset, access.stamp);
    }
    model_.found.expect(access.what < verb::get || data == before, "a window gave the wrong data");
    std::ranges::fill(data, 0);
  }
}

task<> epoch_player::check_as_target(const epoch_round& round) {
  std::vector<status> notices;
  for (std::size_t origin = 0; origin < round.accesses.size(); ++origin) {
    for (const planned_access& access : round.accesses[origin]) {
      if (access.target == ranks_.rank()) {
        perform(access, std::span(ours_).subspan(origin * plan_.strip));
        if (access.what == verb::put_notify) {
          notices.push_back(
              {static_cast<int>(origin), tag{access.stamp}, access.count * sizeof(word)});
        }
      }
    }
  }
  model_.found.expect(std::ranges::equal(window_.local(), ours_), "a window holds the wrong data");
  for (const status& due : notices) {
    const status got = co_await window_.wait_notify(due.source, any_tag);
    model_.found.expect(got.tag == due.tag && got.bytes == due.bytes, "a notification is wrong");
  }
}

}  // namespace cofab::test::generated
