#pragma once

#include "sched/cpu.hpp"

#include <cofab/detail/message_op.hpp>

#include <atomic>

namespace cofab::detail {

/// Lets one worker at a time into the engine. Another that wants to start an operation or to flush
/// leaves that with the one inside, and goes on.
class gate {
 public:
  bool try_enter() noexcept {
    std::uintptr_t open = 0;
    return word_.load(std::memory_order_relaxed) == 0 &&
           word_.compare_exchange_strong(open, occupied, std::memory_order_acquire);
  }

  /// Allows a worker that was only polling the moment it needs to step out.
  bool try_enter_soon() noexcept {
    for (int spins = 0; spins < 32; ++spins) {
      if (try_enter()) {
        return true;
      }
      spin_pause();
    }
    return false;
  }

  /// For what cannot be left with another: the operation could be gone before that got to it.
  void enter() noexcept {
    spin_until([this] { return try_enter(); });
  }

  /// Returns true if it entered after all. A null `op` asks for a flush.
  bool enter_or_hand_over(message_op* op) noexcept {
    std::uintptr_t word = word_.load(std::memory_order_relaxed);
    std::uintptr_t wanted = 0;
    do {
      wanted = word == 0 ? occupied : word | flush_wanted;
      if (word != 0 && op != nullptr) {
        op->next = newest_in(word);
        wanted = reinterpret_cast<std::uintptr_t>(static_cast<list_link*>(op)) | occupied;
      }
    } while (!word_.compare_exchange_weak(word, wanted, std::memory_order_acq_rel));
    return word == 0;
  }

  /// Does what was handed over, in order, and then opens.
  template <class Start, class Flush>
  void leave(Start start, Flush flush) noexcept {
    for (std::uintptr_t word = occupied;
         !word_.compare_exchange_strong(word, 0, std::memory_order_release); word = occupied) {
      list_link* oldest = nullptr;
      for (list_link* op = newest_in(word_.exchange(occupied, std::memory_order_acq_rel));
           op != nullptr;) {
        oldest = std::exchange(op, std::exchange(op->next, oldest));
      }
      while (oldest != nullptr) {
        start(*static_cast<message_op*>(std::exchange(oldest, oldest->next)));
      }
      flush();
    }
  }

 private:
  static constexpr std::uintptr_t occupied = 1;
  static constexpr std::uintptr_t flush_wanted = 2;

  static list_link* newest_in(std::uintptr_t word) noexcept {
    return reinterpret_cast<list_link*>(word & ~(occupied | flush_wanted));
  }

  alignas(64) std::atomic<std::uintptr_t> word_ = 0;
};

}  // namespace cofab::detail
