// Random scripts of sends, receives and cancellations, played by a real job against a plain model.
// All ranks send to rank 0. They take the steps one at a time, so each has one right outcome.

#include "support/checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>

namespace cofab::test {
namespace {

constexpr int ranks = 3;
constexpr int any = -1;

struct step {
  enum class kind {
    send,
    receive,
    cancel,
    /// An ssend that is withdrawn at once. A receive may match it, and must regain its place.
    feint,
  };

  kind what;
  int actor = 0;
  int source = any;
  int label = any;
  /// Of a message, or of a receive's buffer. A receive of size 0 owns its bytes.
  std::size_t size = 0;
  bool synchronous = false;

  /// For a receive, the step whose message it gets; for a cancellation, the step that it ends.
  std::size_t other = 0;
  bool cancelled = false;
};

/// Writes a script, and works out its outcome by searching lists.
class author {
 public:
  explicit author(unsigned seed) : random_(seed) {}

  std::vector<step> write(int length) {
    const std::size_t sends_in_ten = 2 + pick(5);
    for (int i = 0; i < length; ++i) {
      const std::size_t choice = pick(10);
      if (choice < sends_in_ten) {
        send();
      } else if (choice < 8) {
        receive(pick(3) == 0 ? any : pick_rank(), pick(3) == 0 ? any : pick_label());
      } else if (choice == 8) {
        steps_.push_back({.what = step::kind::feint, .actor = pick_rank(), .label = pick_label()});
      } else {
        cancel_one(pick(2) == 0 ? receives_ : messages_);
      }
    }
    while (!receives_.empty()) {
      cancel_one(receives_);
    }
    while (!messages_.empty()) {
      receive(any, any);
    }
    return steps_;
  }

 private:
  std::size_t pick(std::size_t choices) { return random_() % choices; }
  int pick_rank() { return static_cast<int>(pick(ranks)); }
  int pick_label() { return static_cast<int>(pick(3)); }

  std::size_t pick_size() {
    constexpr std::array<std::size_t, 8> sizes{0, 0, 8, 100, 5000, 30'000, 60'000, large};
    return sizes[pick(sizes.size())];
  }

  [[nodiscard]] bool matches(std::size_t receive, std::size_t message) const {
    const step& wanted = steps_[receive];
    return (wanted.source == any || wanted.source == steps_[message].actor) &&
           (wanted.label == any || wanted.label == steps_[message].label);
  }

  void send() {
    const std::size_t id = steps_.size();
    steps_.push_back({step::kind::send, pick_rank(), any, pick_label(), pick_size(), pick(3) == 0});
    const auto oldest =
        std::ranges::find_if(receives_, [&](std::size_t each) { return matches(each, id); });
    if (oldest == receives_.end()) {
      messages_.push_back(id);
    } else {
      steps_[*oldest].other = id;
      receives_.erase(oldest);
    }
  }

  void receive(int source, int label) {
    const std::size_t id = steps_.size();
    steps_.push_back({step::kind::receive, 0, source, label, pick_size()});
    const auto oldest =
        std::ranges::find_if(messages_, [&](std::size_t each) { return matches(id, each); });
    if (oldest == messages_.end()) {
      receives_.push_back(id);
    } else {
      steps_[id].other = *oldest;
      messages_.erase(oldest);
    }
  }

  void cancel_one(std::vector<std::size_t>& unmatched) {
    if (unmatched.empty()) {
      return;
    }
    const std::size_t id = unmatched[pick(unmatched.size())];
    step& target = steps_[id];
    if (target.what == step::kind::receive || target.synchronous || target.size == large) {
      target.cancelled = true;
      std::erase(unmatched, id);
      steps_.push_back({.what = step::kind::cancel, .actor = target.actor, .other = id});
    }
  }

  std::mt19937 random_;
  std::vector<step> steps_;
  std::vector<std::size_t> receives_;
  std::vector<std::size_t> messages_;
};

class player {
 public:
  player(const comm& world, const comm& control, unsigned seed)
      : world_(world), control_(control), seed_(seed), steps_(author(seed).write(60)) {}

  /// An operation runs beside the rest of the script.
  task<> play_from(std::size_t id) {
    if (id == steps_.size()) {
      co_return;
    }
    const step& next = steps_[id];
    const int self = world_.rank();
    if (next.actor == self && next.what == step::kind::cancel) {
      co_await control_.send(self, cancel_tag(next.other), nothing);
      co_await control_.recv(self, ended_tag(next.other), nothing);
    } else if (next.actor == self && next.what == step::kind::feint) {
      check_interrupted(
          co_await as_result(when_all(world_.ssend(0, tag{next.label}, id), interrupt())));
    } else if (next.actor == self) {
      co_await when_all(perform(id), settle_and_play_from(id + 1));
      co_return;
    }
    co_await settle_and_play_from(id + 1);
  }

 private:
  static tag cancel_tag(std::size_t id) { return tag{100 + 2 * id}; }
  static tag ended_tag(std::size_t id) { return tag{101 + 2 * id}; }

  /// Links keep order, so once rank 0 has heard from a rank, it has seen that rank's last step.
  task<> settle_and_play_from(std::size_t id) {
    co_await control_.send(0, signal_tag, nothing);
    if (world_.rank() != 0) {
      co_await control_.recv(0, signal_tag, nothing);
    } else {
      for (int rank = 0; rank < ranks; ++rank) {
        co_await control_.recv(rank, signal_tag, nothing);
      }
      for (int rank = 1; rank < ranks; ++rank) {
        co_await control_.send(rank, signal_tag, nothing);
      }
    }
    co_await play_from(id);
  }

  task<> perform(std::size_t id) {
    task<> operation = steps_[id].what == step::kind::send ? send(id) : receive(id);
    if (!steps_[id].cancelled) {
      co_await operation;
      co_return;
    }
    std::error_code ending;
    check_interrupted(
        co_await as_result(when_all(record(std::move(operation), ending),
                                    interrupt_on_signal(control_, world_.rank(), cancel_tag(id)))));
    CHECK_MESSAGE(ending == errc::cancelled, name_of(id));
    co_await control_.send(world_.rank(), ended_tag(id), nothing);
  }

  task<> send(std::size_t id) {
    const step& own = steps_[id];
    const buffer data = pattern(own.size, id);
    send_op op = own.synchronous ? world_.ssend(0, tag{own.label}, data)
                                 : world_.send(0, tag{own.label}, data);
    co_await op;
  }

  task<> receive(std::size_t id) {
    const step& own = steps_[id];
    const step& sent = steps_[own.other];
    const source_filter from = own.source == any ? any_source : source_filter(own.source);
    const tag_filter label = own.label == any ? any_tag : tag_filter(tag{own.label});
    if (own.size == 0) {
      const message got = co_await world_.recv(from, label);
      check_received(id, got.status(), got.bytes());
      co_return;
    }
    buffer data = blank(own.size);
    const result<status> got = co_await as_result(world_.recv(from, label, data));
    if (sent.size <= own.size) {
      check_received(id, *got, std::span(data).first(sent.size));
    } else {
      INFO(name_of(id));
      check_error(got, errc::truncated, sent.actor);
      CHECK(has_pattern(data, own.other));
    }
  }

  void check_received(std::size_t id, status about, std::span<const std::byte> data) const {
    INFO(name_of(id));
    REQUIRE_FALSE(steps_[id].cancelled);
    const step& sent = steps_[steps_[id].other];
    CHECK(about == status{sent.actor, tag{sent.label}, sent.size});
    CHECK(has_pattern(data, steps_[id].other));
  }

  [[nodiscard]] std::string name_of(std::size_t id) const {
    return fmt::format("step {} of seed {}", id, seed_);
  }

  comm world_;
  comm control_;
  unsigned seed_;
  std::vector<step> steps_;
};

// One worker, because a step relies on its task having started before the next one does.
JOB_TEST("a job matches as the model does", .ranks = {ranks}, .environment = {"COFAB_WORKERS=1"}) {
  const comm control = co_await world.dup();
  for (unsigned seed = 0; seed < 40; ++seed) {
    player script(world, control, seed);
    co_await script.play_from(0);
    co_await control.barrier();
  }
}

}  // namespace
}  // namespace cofab::test
