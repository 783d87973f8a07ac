#pragma once

#include "core/matching/match_index.hpp"
#include "core/matching/pattern.hpp"

#include <cofab/operations.hpp>

#include <algorithm>
#include <array>

namespace cofab::detail {

/// The receives that wait for a message. Finding the oldest that matches takes constant time.
///
/// Most messages match the oldest receive of all, so receives wait in a plain queue, and move to
/// the hash table only when that guess fails. Those in the table are older than those in the queue.
class posted_receives {
 public:
  void add(recv_state& receive) {
    receive.order = ++last_order_;
    receive.state = message_op::phase::posted;
    queue_.push_back(receive);
    if (++queued_ > longest_queue) [[unlikely]] {
      index_queue();
    }
  }

  /// Puts back a receive whose message was withdrawn, in the place that it had.
  void restore(recv_state& receive) {
    index_queue();
    index(receive);
  }

  /// Gives a place in line to a receive that matched without waiting, in case it must be restored.
  void number(recv_state& receive) noexcept { receive.order = ++last_order_; }

  void remove(recv_state& receive) noexcept {
    if (receive.state == message_op::phase::posted) {
      unlink(receive);
      --queued_;
    } else {
      index_.erase(receive);
      --indexed_[wildcards_of(receive.key)];
    }
  }

  /// Removes and returns the receive that `message` goes to, or null.
  recv_state* take(const match_key& message) {
    if (index_.empty() && queued_ != 0 && matches(queue_.front().key, message)) [[likely]] {
      --queued_;
      return &queue_.pop_front();
    }
    return empty() ? nullptr : search(message);
  }

  [[nodiscard]] bool empty() const noexcept { return queued_ == 0 && index_.empty(); }

  /// Those that are `wanted`, oldest first.
  template <class Predicate>
  [[nodiscard]] std::vector<recv_state*> select(Predicate wanted) {
    std::vector<recv_state*> chosen;
    const auto consider = [&](match_link& entry) {
      if (auto& receive = static_cast<recv_state&>(entry); wanted(receive)) {
        chosen.push_back(&receive);
      }
    };
    index_.for_each(consider);
    std::ranges::sort(chosen, {}, &recv_state::order);
    for (recv_state& each : queue_) {
      consider(each);
    }
    return chosen;
  }

  [[nodiscard]] std::vector<recv_state*> all() {
    return select([](const recv_state&) { return true; });
  }

  [[nodiscard]] const match_index& table() const noexcept { return index_; }

 private:
  /// Bounds the work that one unlucky message can cause.
  static constexpr std::size_t longest_queue = 256;

  recv_state* search(const match_key& message);
  recv_state* oldest_indexed(const match_key& message) noexcept;
  void index_queue();
  void index(recv_state& receive);

  list<recv_state> queue_;
  std::size_t queued_ = 0;
  std::uint64_t last_order_ = 0;
  match_index index_;
  std::array<std::size_t, wildcard_combinations> indexed_{};
};

}  // namespace cofab::detail
