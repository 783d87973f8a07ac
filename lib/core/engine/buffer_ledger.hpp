#pragma once

#include "fabric/link.hpp"

#include <cofab/operations.hpp>

#include <algorithm>
#include <optional>
#include <vector>

namespace cofab::detail {

/// What `flush` needs to know of the buffered messages for one peer. Contexts are the peer's, and
/// tickets number the copies and flushes of the whole process in the order they were made.
class buffer_ledger {
 public:
  /// A message that the engine had to copy, and that has not left yet.
  struct copy : list_link {
    send_state* op;
    std::uint64_t ticket;
  };

  /// How much memory the copies take.
  [[nodiscard]] std::size_t held() const noexcept { return held_; }
  [[nodiscard]] const list<copy>& copies() const noexcept { return copies_; }

  void add(copy& made, std::size_t footprint) noexcept {
    copy* later = nullptr;
    for (copy* each = copies_.last(); each != nullptr && each->ticket > made.ticket;
         each = copies_.before(*each)) {
      later = each;
    }
    later != nullptr ? link_before(*later, made) : copies_.push_back(made);
    held_ += footprint;
  }

  void remove(copy& done, std::size_t footprint) noexcept {
    unlink(done);
    held_ -= footprint;
  }

  [[nodiscard]] bool has_copy_before(std::uint64_t ticket, std::uint32_t context) const noexcept {
    const copy* each = copies_.first();
    while (each != nullptr && each->ticket < ticket && each->op->key.context != context) {
      each = copies_.after(*each);
    }
    return each != nullptr && each->ticket < ticket;
  }

  /// A message went straight into a frame, and has left once `mark` frames have.
  void note_framed(std::uint32_t context, std::uint32_t mark, const fabric::link& link) {
    if (const auto known = std::ranges::find(framed_, context, &framed::context);
        known != framed_.end()) {
      known->mark = mark;
    } else {
      forget_departed(link);
      framed_.push_back({context, mark});
    }
  }

  /// The frame count that a flush must wait for, if any.
  std::optional<std::uint32_t> mark_for(std::uint32_t context, const fabric::link& link) {
    forget_departed(link);
    const auto known = std::ranges::find(framed_, context, &framed::context);
    return known != framed_.end() ? std::optional(known->mark) : std::nullopt;
  }

  void note_lost(std::uint32_t context) {
    if (std::ranges::find(losses_, context, &loss::context) == losses_.end()) {
      losses_.push_back({context});
    }
  }

  void on_down(const fabric::link& link) {
    forget_departed(link);
    for (const framed& each : std::exchange(framed_, {})) {
      note_lost(each.context);
    }
  }

  /// Whether the flush with this ticket must report a loss. The first to ask does, and so do those
  /// that have been started by then: up to `latest_ticket`.
  bool report_loss(std::uint32_t context, std::uint64_t ticket, std::uint64_t latest_ticket) {
    const auto found = std::ranges::find(losses_, context, &loss::context);
    if (found == losses_.end()) {
      return false;
    }
    found->reported_until = std::min(found->reported_until, latest_ticket);
    return ticket <= found->reported_until;
  }

 private:
  struct framed {
    std::uint32_t context;
    std::uint32_t mark;
  };

  struct loss {
    std::uint32_t context;
    std::uint64_t reported_until = ~std::uint64_t{0};
  };

  void forget_departed(const fabric::link& link) {
    // No mark is beyond the next frame. One that seems so is so old that the count has wrapped.
    std::erase_if(framed_, [&](const framed& each) {
      return link.have_left(each.mark) ||
             static_cast<std::int32_t>(each.mark - link.frames_sent()) > 1;
    });
  }

  list<copy> copies_;
  std::size_t held_ = 0;
  std::vector<framed> framed_;
  std::vector<loss> losses_;
};

}  // namespace cofab::detail
