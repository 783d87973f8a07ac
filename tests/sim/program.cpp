#include "sim/program.hpp"

#include "sim/chance.hpp"

#include <algorithm>

namespace cofab::test::generated {
namespace {

using namespace std::chrono_literals;

class author {
 public:
  // The complement, so that the program and the simulator do not draw the same numbers.
  explicit author(std::uint64_t seed) : dice_(~seed) { made_.plan.seed = seed; }

  program write() && {
    simulation& plan = made_.plan;
    plan.ranks = dice_.one_of({1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 7});
    plan.workers = dice_.one_of({1, 1, 4});
    plan.peer_timeout = 1ms;
    plan.time_limit = 10s;
    const bool naps = dice_.one_in(4);
    if (naps) {
      plan.workers = 1;
      cancels_collectives_ = false;
    } else {
      draw_faults();
    }
    made_.lanes.resize(naps || !made_.watches || !dice_.one_in(3) ? 1 : 2);
    std::ranges::generate(made_.lanes, [this] { return draw_lane(); });
    if (naps) {
      made_.pause = nap{any_rank(), dice_.below(made_.lanes.front().rounds.size())};
    }
    return std::move(made_);
  }

 private:
  [[nodiscard]] std::size_t ranks() const { return static_cast<std::size_t>(made_.plan.ranks); }
  int any_rank() { return static_cast<int>(dice_.below(ranks())); }
  duration a_while() { return dice_.up_to(dice_.one_of<duration>({2us, 20us, 200us})); }
  duration perhaps_a_while() { return dice_.one_in(3) ? a_while() : 0ns; }

  template <class Enum>
  Enum up_to(Enum last) {
    return static_cast<Enum>(dice_.below(static_cast<std::uint64_t>(last) + 1));
  }

  template <class T>
  std::optional<T> rarely(std::uint64_t cases, T value) {
    return dice_.one_in(cases) ? std::optional(value) : std::nullopt;
  }

  template <class Draw>
  auto several(std::size_t count, Draw draw) {
    std::vector<decltype(draw())> drawn;
    std::generate_n(std::back_inserter(drawn), count, draw);
    return drawn;
  }

  std::vector<int> some_ranks() {
    std::vector<int> chosen;
    for (int rank = 0; rank < made_.plan.ranks; ++rank) {
      if (dice_.one_in(2)) {
        chosen.push_back(rank);
      }
    }
    return chosen;
  }

  void draw_faults() {
    simulation& plan = made_.plan;
    const auto span = dice_.one_of<duration>({30us, 200us, 1ms});
    if (dice_.one_in(8)) {
      // Longer than a round trip, or no synchronous send could ever succeed.
      plan.rnr_deadline = 100us + a_while();
    }
    if (dice_.one_in(3)) {
      plan.crashes.resize(1 + dice_.below(3), {.within = span});
      made_.has_losses = true;
    }
    if (dice_.one_in(6)) {
      // One that heals unnoticed, one that ends as the two sides give up, and one that lasts.
      const auto lasting = dice_.one_of<duration>({500us, 1500us, duration::max()});
      plan.partitions.push_back({.ranks = some_ranks(), .within = span, .lasting = lasting});
      made_.has_losses |= lasting > plan.peer_timeout;
    }
    made_.watches = !made_.has_losses || !dice_.one_in(4);
  }

  lane draw_lane() {
    const bool has_window = made_.watches && dice_.one_in(2);
    lane drawn{{}, 0, dice_.one_in(3)};
    if (has_window) {
      drawn.strip = ranks() <= 3 && dice_.one_in(6) ? 9000 : 24;
    }
    drawn.rounds = several(1 + dice_.below(5), [&] {
      round next{{}, several(ranks(), [this] { return perhaps_a_while(); })};
      if (has_window && dice_.one_in(2)) {
        next.work = draw_epoch(drawn.strip);
      } else if (!made_.watches || dice_.one_in(3)) {
        next.work = draw_collective();
      } else {
        next.work = draw_exchange();
      }
      return next;
    });
    return drawn;
  }

  std::size_t message_size() {
    if (dice_.one_in(16)) {
      return 32767 + dice_.below(3);  // Both sides of the eager limit.
    }
    return 4 +
           dice_.below(dice_.one_of<std::size_t>({8, 8, 8, 200, 200, 9000, largest_message - 4}));
  }

  planned_send draw_send() {
    planned_send drawn{any_rank(),        dice_.below(3),
                       message_size(),    up_to(send_mode::buffered),
                       dice_.one_in(6),   dice_.one_of({1, 1, 1, 3}),
                       perhaps_a_while(), rarely(3, a_while())};
    // Enough to use up the credit, and with buffered sends the budget too.
    if (dice_.one_in(400)) {
      drawn.size = 32000;
      drawn.copies = 70;
    }
    return drawn;
  }

  planned_receive draw_receive() {
    return {rarely(2, any_rank()),
            rarely(2, dice_.below(3)),
            dice_.one_in(5) ? message_size() : largest_message,
            up_to(planned_receive::form::after_probe),
            perhaps_a_while(),
            a_while()};
  }

  exchange_round draw_exchange() {
    const auto sends = [this] { return several(dice_.below(5), [this] { return draw_send(); }); };
    const auto receives = [this] {
      return several(dice_.below(4), [this] { return draw_receive(); });
    };
    return {several(ranks(), sends), several(ranks(), receives), up_to(send_mode::buffered),
            message_size(), dice_.one_in(3)};
  }

  collective_round draw_collective() {
    collective_round drawn{up_to(collective_round::kind::shrink), any_rank(),
                           dice_.below(dice_.one_of<std::size_t>({4, 4, 4, 300, 6000})),
                           rarely(5, a_while())};
    if (!cancels_collectives_) {
      drawn.timeout.reset();
    }
    return drawn;
  }

  planned_access draw_access(const std::vector<int>& targets, std::size_t strip) {
    const std::size_t count = dice_.one_in(2) ? strip - dice_.below(8) : 1 + dice_.below(8);
    planned_access drawn{up_to(planned_access::kind::fetch_add),
                         targets[dice_.below(targets.size())], dice_.below(strip - count + 1),
                         count, dice_.below(~word{0})};
    drawn.count = drawn.what == planned_access::kind::fetch_add ? 1 : count;
    return drawn;
  }

  epoch_round draw_epoch(std::size_t strip) {
    using enum epoch_round::kind;
    epoch_round drawn{dice_.one_of({pscw, pscw, fence, exclusive_lock, shared_lock, lock_all}),
                      several(ranks(), [this] { return some_ranks(); }),
                      {},
                      rarely(3, a_while())};
    for (std::vector<int>& targets : drawn.targets) {
      if (drawn.style == exclusive_lock || drawn.style == shared_lock) {
        targets.resize(std::min<std::size_t>(targets.size(), 1));
      }
      drawn.accesses.push_back(several(targets.empty() ? 0 : dice_.below(5),
                                       [&] { return draw_access(targets, strip); }));
    }
    return drawn;
  }

  detail::sim::chance dice_;
  program made_;
  /// A rank that cancels one tells the others when it next polls, which a nap would put off.
  bool cancels_collectives_ = true;
};

}  // namespace

program program::draw(std::uint64_t seed) { return author(seed).write(); }

}  // namespace cofab::test::generated
