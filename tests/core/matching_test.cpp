// The matching tables against a model that searches plain lists.

#include "core/matching/posted_receives.hpp"
#include "core/matching/unexpected_messages.hpp"

#include <doctest/doctest.h>
#include <rapidcheck.h>
#include <cofab/comm.hpp>

#include <algorithm>
#include <deque>
#include <map>
#include <optional>

namespace cofab::test {
namespace {

using namespace detail;

constexpr std::uint32_t senders = 3;

/// A message has all three parts. In a receive, a missing one is a wildcard.
struct envelope {
  std::uint32_t context;
  std::optional<std::uint32_t> source;
  std::optional<std::uint64_t> label;

  [[nodiscard]] bool accepts(const envelope& message) const {
    return context == message.context && (!source || source == message.source) &&
           (!label || label == message.label);
  }
};

/// Applies each step to the tables and to the model, and asserts that they agree.
class matcher {
 public:
  matcher() {
    for (const std::uint32_t context : {0U, 2U}) {
      auto& state = comms_[context] = std::make_shared<comm_state>();
      state->size = senders;
      state->context = context;
      for (std::uint32_t peer = 0; peer < senders; ++peer) {
        state->members.push_back({peer, context});
      }
    }
  }

  void post(const envelope& wanted) {
    const source_filter from =
        wanted.source ? source_filter(static_cast<int>(*wanted.source)) : any_source;
    const tag_filter label = wanted.label ? tag_filter(tag{*wanted.label}) : any_tag;
    receives_.push_back({wanted, comm(comms_.at(wanted.context)).recv(from, label)});
    const std::size_t id = receives_.size() - 1;
    if (take_message_for(id)) {
      posted_.number(receives_[id].op);
    } else {
      posted_.add(receives_[id].op);
      waiting_.push_back(id);
    }
  }

  void arrive(const envelope& message) {
    const match_key key{*message.label, message.context, *message.source};
    const auto oldest = std::ranges::find_if(
        waiting_, [&](std::size_t id) { return receives_[id].wanted.accepts(message); });
    const recv_state* const found = posted_.take(key);
    RC_ASSERT(found == (oldest != waiting_.end() ? &receives_[*oldest].op : nullptr));
    if (found != nullptr) {
      matched_.push_back(*oldest);
      waiting_.erase(oldest);
      return;
    }
    stored_message_ptr stored = stored_message::make(key, 0);
    arrived_.push_back({message, stored.get()});
    unexpected_.add(std::move(stored));
  }

  void cancel_receive(std::size_t choice) {
    if (!waiting_.empty()) {
      posted_.remove(receives_[take(waiting_, choice)].op);
    }
  }

  void withdraw_unmatched(std::size_t choice) {
    if (!arrived_.empty()) {
      unexpected_.remove(*take(arrived_, choice).stored);
    }
  }

  void withdraw_matched(std::size_t choice) {
    if (matched_.empty()) {
      return;
    }
    const std::size_t id = take(matched_, choice);
    if (!take_message_for(id)) {
      posted_.restore(receives_[id].op);
      waiting_.insert(std::ranges::lower_bound(waiting_, id), id);
    }
  }

  void compare_what_is_left() {
    const auto same = [&](const recv_state* op, std::size_t id) { return op == &receives_[id].op; };
    RC_ASSERT(std::ranges::equal(posted_.all(), waiting_, same));
    RC_ASSERT(unexpected_.empty() == arrived_.empty());
  }

 private:
  struct receive {
    envelope wanted;
    recv_message_op op;
  };

  struct arrival {
    envelope message;
    stored_message* stored;
  };

  template <class T>
  static T take(std::vector<T>& items, std::size_t choice) {
    const auto place = items.begin() + static_cast<std::ptrdiff_t>(choice % items.size());
    const T item = *place;
    items.erase(place);
    return item;
  }

  bool take_message_for(std::size_t id) {
    const auto oldest = std::ranges::find_if(
        arrived_, [&](const arrival& each) { return receives_[id].wanted.accepts(each.message); });
    stored_message* const found = unexpected_.find(receives_[id].op.key);
    RC_ASSERT(found == (oldest != arrived_.end() ? oldest->stored : nullptr));
    if (found != nullptr) {
      unexpected_.remove(*found);
      arrived_.erase(oldest);
      matched_.push_back(id);
    }
    return found != nullptr;
  }

  std::map<std::uint32_t, std::shared_ptr<comm_state>> comms_;
  std::deque<receive> receives_;
  posted_receives posted_;
  unexpected_messages unexpected_;

  // The model. A receive's index is its place in line.
  std::vector<std::size_t> waiting_;
  std::vector<std::size_t> matched_;
  std::vector<arrival> arrived_;
};

/// Reads a step from the digits of `code`, so that RapidCheck can shrink a list of steps.
void apply_step(matcher& both, std::uint32_t code, std::uint32_t tags) {
  const auto digit = [&](std::uint32_t base) { return std::exchange(code, code / base) % base; };
  const std::uint32_t action = digit(12);
  // Now and then a long run, so that queues spill into the tables and those grow.
  const std::uint32_t repeats = digit(64) == 63 && action < 8 ? 300 : 1;
  const std::uint32_t blanks = digit(8);
  const std::uint32_t context = 2 * digit(2);
  const std::uint32_t source = digit(senders);
  for (std::uint32_t i = 0; i < repeats; ++i) {
    envelope next{context, source, (code + i) % tags};
    if (action < 4) {
      next.source = blanks == 5 || blanks == 7 ? std::nullopt : next.source;
      next.label = blanks >= 6 ? std::nullopt : next.label;
      both.post(next);
    } else if (action < 8) {
      both.arrive(next);
    } else if (action == 8) {
      both.cancel_receive(code);
    } else if (action == 9) {
      both.withdraw_unmatched(code);
    } else {
      both.withdraw_matched(code);
    }
  }
}

TEST_CASE("the tables match the oldest receive with the oldest message") {
  ::setenv("RC_PARAMS", "seed=1 max_success=300 max_size=300", /*overwrite=*/0);
  CHECK(rc::check([] {
    const auto tags = *rc::gen::element(1U, 3U, 200U);
    const auto codes = *rc::gen::container<std::vector<std::uint32_t>>(
        rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0U, 1U << 30)));
    matcher both;
    for (const std::uint32_t code : codes) {
      apply_step(both, code, tags);
    }
    both.compare_what_is_left();
  }));
}

}  // namespace
}  // namespace cofab::test
