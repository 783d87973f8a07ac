#include "rma/lock_agent.hpp"

#include "sched/cpu.hpp"

#include <algorithm>

namespace cofab::detail {
namespace {

// A slot is 0, or these bits below a ticket. The ticket is 0 while it is being drawn.
constexpr std::uint64_t in_use = 1;
constexpr std::uint64_t exclusive = 2;
constexpr std::uint64_t by_proxy = 4;
constexpr std::uint64_t held = 8;
constexpr std::uint64_t dozing = 16;
constexpr std::uint64_t orphaned = 32;
constexpr unsigned ticket_shift = 6;

}  // namespace

lock_agent::lock_agent(client& owner, control_block target, int target_rank, int rank,
                       bool proxy) noexcept
    : owner_(owner),
      target_(target),
      target_rank_(target_rank),
      slot_(target.lock_slots()[static_cast<std::size_t>(rank)]),
      origin_bits_(in_use | (proxy ? by_proxy : 0)) {}

void lock_agent::request(epoch_id id, lock_mode mode) {
  if (waiting() || serve({id, mode}, false) >= turn::theirs) {
    queue_.push_back({id, mode});
  }
}

bool lock_agent::take_if_free(epoch_id id, lock_mode mode) noexcept {
  if (shown_ != 0 || waiting()) {
    return false;
  }
  draw_ticket(mode);
  for (const std::atomic<std::uint64_t>& slot : target_.lock_slots()) {
    if (&slot != &slot_ && slot.load(std::memory_order_acquire) != 0) {
      return false;
    }
  }
  first_holder_ = id;
  show(shown_ | held);
  return true;
}

void lock_agent::release(epoch_id id) noexcept {
  if (first_holder_ == id) {
    first_holder_ = 0;
  } else if (joiners_.erase(id) == 0) {
    const auto waiter = std::ranges::find(queue_, id, &pending::id);
    if (waiter == queue_.end()) {
      return;
    }
    const bool has_ticket = waiter == queue_.begin();
    queue_.erase(waiter);
    if (!has_ticket) {
      return;
    }
  }
  if (!holding()) {
    show_and_wake(0);
  }
}

void lock_agent::release_all() noexcept {
  queue_.clear();
  first_holder_ = 0;
  joiners_.clear();
  if (shown_ != 0) {
    show_and_wake(0);
  }
}

void lock_agent::orphan() noexcept {
  if (holding()) {
    show_and_wake((shown_ | orphaned) & ~dozing);
    shown_ = 0;
  }
  release_all();
}

bool lock_agent::advance() noexcept {
  bool news = false;
  while (waiting()) {
    news |= shown_ == 0;
    const turn whose = serve(queue_.front(), true);
    if (whose >= turn::theirs) {
      return news || whose == turn::undecided;
    }
    news = true;
  }
  return news;
}

/// Answers the oldest request, unless it must wait.
lock_agent::turn lock_agent::serve(pending oldest, bool queued) noexcept {
  int dead_holder = 0;
  const turn whose = !holding()              ? compete(oldest.mode, dead_holder)
                     : may_join(oldest.mode) ? turn::ours
                                             : turn::theirs;
  if (whose < turn::theirs && queued) {
    queue_.pop_front();
  }
  if (whose == turn::ours) {
    if (first_holder_ == 0) {
      first_holder_ = oldest.id;
    } else {
      joiners_.insert(oldest.id);
    }
    show((shown_ | held) & ~dozing);
    owner_.on_granted(oldest.id);
  } else if (whose == turn::denied) {
    show_and_wake(0);
    owner_.on_denied(oldest.id, dead_holder);
  }
  return whose;
}

void lock_agent::draw_ticket(lock_mode mode) noexcept {
  const std::uint64_t bits = origin_bits_ | (mode == lock_mode::exclusive ? exclusive : 0);
  show(bits);
  show(bits | ++target_.last_ticket() << ticket_shift);
}

lock_agent::turn lock_agent::compete(lock_mode mode, int& dead_holder) noexcept {
  if (shown_ == 0) {
    draw_ticket(mode);
  }
  const std::span slots = target_.lock_slots();
  turn whose = turn::ours;
  for (std::atomic<std::uint64_t>& slot : slots) {
    std::uint64_t theirs = slot.load(std::memory_order_acquire);
    if (theirs == 0 || theirs >> ticket_shift >= shown_ >> ticket_shift ||
        ((theirs | shown_) & exclusive) == 0) {
      continue;
    }
    const int rank = static_cast<int>(&slot - slots.data());
    const bool dead = (theirs & by_proxy) != 0 ? (theirs & orphaned) != 0 : owner_.is_lost(rank);
    if (dead && slot.compare_exchange_strong(theirs, 0) && (theirs & held) != 0) {
      dead_holder = rank;
      return turn::denied;
    }
    // Nobody wakes us once a ticket has been drawn, or a dead rank's is gone.
    if (dead || theirs >> ticket_shift == 0) {
      whose = turn::undecided;
    } else if (whose == turn::ours) {
      whose = turn::theirs;
    }
  }
  return whose;
}

/// Whether another request may share the lock that we hold, and pass nobody by doing so.
bool lock_agent::may_join(lock_mode mode) const noexcept {
  return mode == lock_mode::shared &&
         std::ranges::none_of(target_.lock_slots(), [](const std::atomic<std::uint64_t>& slot) {
           return (slot.load(std::memory_order_relaxed) & exclusive) != 0;
         });
}

void lock_agent::doze(bool asleep) noexcept {
  if (waiting() && shown_ != 0) {
    show(asleep ? shown_ | dozing : shown_ & ~dozing);
  }
}

std::vector<lock_agent::claim> lock_agent::claims_on(const control_block& target) {
  std::vector<claim> all;
  const std::span slots = target.lock_slots();
  for (std::size_t rank = 0; rank < slots.size(); ++rank) {
    if (const std::uint64_t word = slots[rank].load(); word >> ticket_shift != 0) {
      all.push_back({word >> ticket_shift, static_cast<int>(rank), (word & exclusive) != 0,
                     (word & held) != 0});
    }
  }
  std::ranges::sort(all, {}, &claim::ticket);
  return all;
}

void lock_agent::show(std::uint64_t word) noexcept {
  slot_.store(shown_ = word, std::memory_order_release);
}

void lock_agent::show_and_wake(std::uint64_t word) noexcept {
  show(word);
  // Pairs with the fence before a process sleeps.
  full_fence();
  const std::span slots = target_.lock_slots();
  for (std::size_t rank = 0; rank < slots.size(); ++rank) {
    if (const std::uint64_t theirs = slots[rank].load(std::memory_order_relaxed);
        (theirs & dozing) != 0) {
      owner_.wake((theirs & by_proxy) != 0 ? target_rank_ : static_cast<int>(rank));
    }
  }
}

}  // namespace cofab::detail
