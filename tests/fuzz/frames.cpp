// Two or three real engines run a program, while their frames are damaged, dropped, replayed and
// forged. When nothing moves any more the links are cut, and then every operation must end.

#include "core/runtime_parts.hpp"
#include "fuzz/mock_network.hpp"
#include "fuzz/program.hpp"
#include "sched/stepper.hpp"

#include <cofab/detail/background.hpp>

#include <list>

namespace cofab::fuzz {
namespace {

using detail::control;
using detail::record_header;
using detail::record_kind;

constexpr std::size_t most_actions = 10;
constexpr std::size_t bytes_per_attack = 28;

/// Calls `visit(header, record)` for each whole record, where `record` includes the header.
template <class Visitor>
void for_each_record(frame& whole, Visitor visit) {
  std::size_t offset = 0;
  detail::for_each_record(whole, [&](record_header header, bytes payload) {
    const auto record = std::span(whole).subspan(offset, sizeof header + payload.size());
    offset += record.size();
    visit(header, record);
    return true;
  });
}

/// A sanitizer aborts where `new` would throw, so a size that no machine has becomes one that the
/// library refuses by itself.
void spare_the_allocator(frame& whole) {
  for_each_record(whole, [](record_header header, std::span<std::byte> record) {
    if (header.kind() == record_kind::envelope && header.length() == sizeof(control) &&
        detail::read_from<control>(record.subspan(sizeof header)).length > 4 << 20) {
      record[sizeof header + offsetof(control, length) + 7] |= std::byte{0x80};
    }
  });
}

class attacker {
 public:
  explicit attacker(milestones& reached) : reached_(reached) {}

  /// `plan` starts with how many frames to leave alone first.
  void add(choices plan) { attacks_.emplace_back(plan.below(256) >> plan.below(8), plan); }

  void tamper(mock_link& way, frame& passing) {
    for_each_record(passing, [&](record_header header, std::span<std::byte> record) {
      const record_kind kind = std::min(header.kind(), detail::first_run_record);
      if (seen_.insert_or_assign(kind, frame(record.begin(), record.end())).second) {
        reached_.insert("record " + std::to_string(static_cast<int>(kind)));
      }
      last_ = header;
    });
    while (!attacks_.empty() && attacks_.front().first-- == 0) {
      carry_out_next(way, passing);
    }
  }

  /// For when no frame is on its way. Returns false if no attack is left.
  bool strike(medium& shared) {
    if (attacks_.empty()) {
      return false;
    }
    const auto place = static_cast<std::ptrdiff_t>(attacks_.front().first % shared.links.size());
    mock_link& way = *std::next(shared.links.begin(), place)->second;
    frame forged;
    carry_out_next(way, forged);
    way.inject(forged);
    return true;
  }

 private:
  void carry_out_next(mock_link& way, frame& passing) {
    choices plan = attacks_.front().second;
    attacks_.pop_front();
    const auto add = [&passing, in_front = plan.flip()](const frame& record) {
      passing.insert(in_front ? passing.begin() : passing.end(), record.begin(), record.end());
    };
    switch (plan.below(16)) {
      case 0:
        passing.clear();
        break;
      case 1:
        plan.flip() ? way.cut() : passing.resize(plan.number() % 2048);
        break;
      case 2:
      case 3:
      case 4:
        add(replay(plan));
        break;
      case 5:
      case 6:
      case 7:
      case 8:
        add(forge(plan));
        break;
      default:
        damage(plan, passing);
    }
    spare_the_allocator(passing);
  }

  static void damage(choices& plan, frame& passing) {
    std::vector<std::span<std::byte>> records{passing};
    for_each_record(passing, [&](record_header, auto record) { records.push_back(record); });
    const std::span<std::byte> chosen = records[plan.below(records.size())];
    plan.damage(plan.flip() ? chosen : chosen.first(std::min<std::size_t>(chosen.size(), 64)));
  }

  frame replay(choices& plan) {
    frame record =
        seen_.empty() ? frame() : std::next(seen_.begin(), plan.below(seen_.size()))->second;
    if (plan.flip()) {
      plan.damage(record);
    }
    return record;
  }

  [[nodiscard]] frame forge(choices& plan) const {
    const auto kind = static_cast<record_kind>(plan.below(3) * 64 + plan.below(24));
    const auto context = plan.flip() ? last_.context() : plan.below(32);
    const std::uint64_t tag = (plan.flip() ? last_.tag : 0) + plan.number();
    const std::array<std::size_t, 5> lengths{sizeof(control), 0, 8, 16, plan.number() % 2000};
    const std::size_t length = lengths[plan.below(lengths.size())];
    const detail::control_record content(
        kind, {{plan.below(4), plan.below(4)}, plan.number(), {plan.number(), plan.number()}});
    const fabric::bytes opening = fabric::bytes_of(content);
    frame record(opening.begin(), opening.end());
    const auto header = record_header::make(kind, length, context, tag);
    std::memcpy(record.data(), &header, sizeof header);
    record.resize(sizeof header + length);
    return record;
  }

  milestones& reached_;
  std::deque<std::pair<std::size_t, choices>> attacks_;
  std::map<record_kind, frame> seen_;
  record_header last_{};
};

std::shared_ptr<detail::runtime_parts> make_parts(std::unique_ptr<fabric::network> network) {
  static const options settings{.workers = 1};
  return detail::runtime_parts::make(std::move(network), settings);
}

/// A rank that works only when it is given a turn.
class rank final : detail::stepper {
 public:
  rank(medium& shared, peer_id number, std::span<const action> actions, milestones& reached)
      : rank(make_parts(std::make_unique<mock_network>(shared, number)), actions, reached) {}

  rank(std::shared_ptr<detail::runtime_parts> parts, std::span<const action> actions,
       milestones& reached)
      : stepper(parts->scheduler),
        parts_(std::move(parts)),
        program_(parts_->world, reached),
        life_(parts_->scheduler, live(actions)) {}

  void start() {
    as_worker([this](detail::worker&) { life_.launch(); });
  }

  void take_turn() { step(); }
  [[nodiscard]] bool done() const noexcept { return life_.done; }

 private:
  struct unawaited final : detail::background {
    unawaited(detail::executor& owner, task<> given) : background(owner), body(std::move(given)) {}

    std::size_t start_children(detail::worker& here) noexcept override {
      return start_child(body, here, false);
    }
    void cancel_children(detail::worker& here) noexcept override { body.cancel(here); }
    void on_finished(detail::worker&) noexcept override {
      body.take();  // An exception that is no `cofab::error` is a finding.
      done = true;
    }

    task<> body;
    bool done = false;
  };

  task<> live(std::span<const action> actions) {
    co_await program_.run(actions);
    while (!parts_->messaging.leave(*detail::current_worker())) {
      co_await yield();
    }
  }

  std::size_t choose(std::size_t) noexcept override { return 0; }

  std::shared_ptr<detail::runtime_parts> parts_;
  program program_;
  unawaited life_;
};

/// Returns true once all are done, and false after `patience` rounds without a delivery.
bool run(std::list<rank>& ranks, const medium& shared, int patience) {
  for (int idle = 0; idle < patience; ++idle) {
    const std::size_t before = shared.deliveries;
    std::ranges::for_each(ranks, &rank::take_turn);
    if (std::ranges::all_of(ranks, &rank::done)) {
      return true;
    }
    idle = shared.deliveries == before ? idle : 0;
  }
  return false;
}

/// Whenever nothing moves, `strike` may add something, or return false.
void play(medium& shared, std::span<const action> actions, milestones& reached,
          const std::function<bool()>& strike) {
  std::list<rank> ranks;
  for (peer_id number = 0; number < shared.ranks; ++number) {
    ranks.emplace_back(shared, number, actions, reached);
  }
  std::ranges::for_each(ranks, &rank::start);
  while (!run(ranks, shared, 20) && strike()) {
  }
  for (const auto& [ends, link] : shared.links) {
    link->cut();
  }
  require(run(ranks, shared, 100'000), "every operation ends once its peers are gone");
}

/// Returns false if the frames have fewer fields than that.
bool play_with_one_bad_field(const action& only, peer_id ranks, std::size_t field,
                             std::uint32_t added, milestones& reached) {
  bool found = false;
  const auto tamper = [&](mock_link&, frame& passing) {
    for (std::size_t at = 0; at + sizeof added <= passing.size(); at += sizeof added) {
      if (field-- == 0) {
        const auto value = detail::read_from<std::uint32_t>(std::span(passing).subspan(at)) + added;
        std::memcpy(&passing[at], &value, sizeof value);
        spare_the_allocator(passing);
        found = true;
      }
    }
  };
  medium shared{.ranks = ranks, .one_host = only.what == action::lock, .tamper = tamper};
  play(shared, {&only, 1}, reached, [] { return false; });
  return found;
}

}  // namespace

void frames(choices input, milestones& reached) {
  attacker enemy(reached);
  medium shared{.ranks = 2 + input.below(2),
                .one_host = input.below(3) == 0,
                .most_in_flight = std::size_t{8} << input.below(4),
                .tamper = [&enemy](mock_link& way, frame& passing) { enemy.tamper(way, passing); }};
  std::vector<action> actions;
  while (!input.empty()) {
    if (input.below(4) != 0 && actions.size() < most_actions) {
      actions.push_back(action::from_input(input, static_cast<int>(shared.ranks)));
    } else {
      enemy.add(choices(input.take(bytes_per_attack)));
    }
  }
  play(shared, actions, reached, [&] { return enemy.strike(shared); });
}

std::size_t damage_each_field(milestones& reached) {
  std::size_t plays = 0;
  const auto sweep = [&](const action& only, peer_id ranks) {
    for (const std::uint32_t added : {1U, ~0U, 1U << 29}) {
      for (std::size_t field = 0; play_with_one_bad_field(only, ranks, field, added, reached);
           ++field) {
        ++plays;
      }
    }
  };
  sweep({.what = action::collective, .manner = program::kinds_of_collective - 1}, 3);
  sweep({.what = action::lock, .other_manner = 31}, 2);
  sweep({.what = action::new_window, .patience = 0}, 2);
  return plays;
}

bool reuse_a_transfer_during_its_copy(milestones& reached) {
  bool done = false;
  const auto tamper = [&](mock_link&, frame& passing) {
    if (passing.size() == sizeof(detail::control_record) &&
        detail::read_from<record_header>(passing).kind() == record_kind::envelope) {
      const frame envelope = passing;
      for (const record_kind kind : {record_kind::sent, record_kind::envelope}) {
        passing.insert(passing.end(), envelope.begin(), envelope.end());
        passing[passing.size() - envelope.size()] = static_cast<std::byte>(kind);
      }
      done = true;
    }
  };
  medium shared{.ranks = 2, .one_host = true, .tamper = tamper};
  const action large{.what = action::messages, .size = 16384};
  play(shared, {&large, 1}, reached, [] { return false; });
  return done;
}

}  // namespace cofab::fuzz
