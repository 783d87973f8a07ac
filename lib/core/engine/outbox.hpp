#pragma once

#include "core/engine/records.hpp"
#include "fabric/copy.hpp"

#include <cofab/detail/fast_path.hpp>

#include <algorithm>
#include <memory>

namespace cofab::detail {

using fabric::bytes;

/// What an outbox has sent.
struct traffic {
  std::uint64_t frames = 0;
  /// Each is an eager message or a run.
  std::uint64_t records = 0;
  /// The messages that are no record of their own: in a rendezvous, or behind the first of a run.
  std::uint64_t other_messages = 0;
  std::uint64_t bytes = 0;
};

/// Packs records into frames for one link. Small ones gather in a frame whose room on the link is
/// already certain, so a record that was accepted never waits for the peer.
class outbox {
 public:
  outbox(open_run& run, std::size_t window) noexcept
      : credit(static_cast<std::ptrdiff_t>(window)), sent_{.bytes = window}, run_(&run) {}

  /// The table of runs has moved.
  void find_run_at(open_run& run) noexcept { run_ = &run; }

  void open(fabric::link& link) {
    link_ = &link;
    frame_ = std::make_unique_for_overwrite<std::byte[]>(link.limits.frame);
    cursor_ = end_ = frame_.get();
  }

  void close() noexcept {
    end_run();
    link_ = nullptr;
    cursor_ = end_ = nullptr;
    frame_.reset();
  }

  /// Null unless the peer is connected.
  [[nodiscard]] fabric::link* link() const noexcept { return link_; }

  [[nodiscard]] bool gathering() const noexcept { return end_ != frame_.get(); }

  /// How many bytes wait in the frame, if no run is open.
  [[nodiscard]] std::size_t gathered() const noexcept {
    return static_cast<std::size_t>(cursor_ - frame_.get());
  }

  /// The frame count at which all that was accepted has left.
  [[nodiscard]] std::uint32_t mark() const noexcept {
    return link_->frames_sent() + (gathering() ? 1 : 0);
  }

  /// Adds a record to the frame being gathered, if there is one, it fits, and no run is open.
  template <class Head>
  bool gather(const Head& head, bytes body) noexcept {
    std::byte* const start = cursor_;
    if (sizeof head + body.size() > static_cast<std::size_t>(end_ - start)) {
      return false;
    }
    cursor_ = start + sizeof head + body.size();
    std::memcpy(start, &head, sizeof head);
    fabric::copy_bytes(start + sizeof head, body);
    return true;
  }

  /// Accepts a record, or returns false for lack of room. `body` is borrowed until it has left.
  template <class Head>
  bool add(const Head& head, bytes body = {}) noexcept {
    end_run();
    if (gather(head, body)) {
      return true;
    }
    burst_ += gathered();
    send_gathered();
    const std::size_t size = sizeof head + body.size();
    const std::size_t room = next_batch();
    if (size > room / 2) {
      burst_ += size;
      return transmit(fabric::bytes_of(head), body);
    }
    if (!link_->has_room(room, 1)) {
      return false;
    }
    end_ += room;
    return gather(head, body);
  }

  /// Lends the rest of the frame to messages like the eager one that was gathered last.
  void begin_run(const match_key& key, std::size_t unit) noexcept {
    *run_ = {key.tag, key.context, static_cast<std::uint32_t>(unit), cursor_};
    let_run_reach(std::exchange(end_, cursor_));
  }

  /// A run that has filled its frame is a stream, which larger frames carry for less.
  bool lengthen_run() noexcept {
    if (run_->next == nullptr || run_->next != run_->end ||
        !link_->has_room(link_->limits.frame, 1)) {
      return false;
    }
    let_run_reach(frame_.get() + link_->limits.frame);
    return true;
  }

  /// Makes one record of that message and those that followed it, and charges for the latter.
  void end_run() noexcept {
    if (run_->next == nullptr) [[likely]] {
      return;
    }
    if (const std::ptrdiff_t added = run_->next - cursor_; added != 0) {
      const auto header =
          record_header::make(run_kind(run_->unit), run_->unit + static_cast<std::size_t>(added),
                              run_->context, run_->tag);
      std::memcpy(cursor_ - run_->unit - sizeof header, &header, sizeof header);
      credit -= added;
      sent_.other_messages += static_cast<std::size_t>(added) / run_->unit;
    }
    cursor_ = run_->next;
    end_ = std::max(cursor_, frame_.get() + link_->limits.batch);
    run_->next = run_->end = nullptr;
  }

  void flush() noexcept {
    send_gathered();
    burst_ = 0;
  }

  /// Sends a frame of its own. Nothing may be gathering.
  bool transmit(bytes head, bytes body) noexcept {
    const bool taken = link_->transmit(head, body);
    sent_.frames += taken ? 1 : 0;
    return taken;
  }

  /// Charges for an eager record that was accepted.
  void pay_for(std::size_t payload_size) noexcept {
    credit -= credit_for(payload_size);
    ++sent_.records;
  }

  void add_credit(std::size_t returned) noexcept {
    credit += static_cast<std::ptrdiff_t>(returned);
    sent_.bytes += returned;
  }

  void count_others(std::size_t messages, std::size_t size) noexcept {
    sent_.other_messages += messages;
    sent_.bytes += size;
  }

  /// It includes the run that is open.
  [[nodiscard]] traffic sent() const noexcept {
    traffic all = sent_;
    all.bytes -= static_cast<std::uint64_t>(credit) + all.records * credit_cost(0);
    if (run_->next != nullptr) {
      const auto added = static_cast<std::size_t>(run_->next - cursor_);
      all.other_messages += added / run_->unit;
      all.bytes += added;
    }
    return all;
  }

  /// How much more we may send eagerly. Buffered messages may overdraw it.
  std::ptrdiff_t credit;

 private:
  void send_gathered() noexcept {
    if (gathering()) {
      end_run();
      // Only a link that has broken refuses it, and then the count that `mark` gave never comes.
      transmit({frame_.get(), cursor_}, {});
      cursor_ = end_ = frame_.get();
    }
  }

  /// The first frames of a burst are small, so that the peer can start. Later ones carry more for
  /// the same cost.
  std::size_t next_batch() noexcept {
    const std::size_t longer = std::min(2 * burst_, link_->limits.frame);
    return longer > link_->limits.batch && link_->has_room(longer, 1) ? longer
                                                                      : link_->limits.batch;
  }

  void let_run_reach(std::byte* limit) noexcept {
    run_->end = limit - static_cast<std::uint32_t>(limit - run_->next) % run_->unit;
  }

  /// In place of eager bytes it counts all credit ever given, which spares each message a store.
  traffic sent_;
  fabric::link* link_ = nullptr;
  std::byte* cursor_ = nullptr;
  std::byte* end_ = nullptr;
  std::unique_ptr<std::byte[]> frame_;
  open_run* run_;
  /// What `add` has sent since the last flush.
  std::size_t burst_ = 0;
};

}  // namespace cofab::detail
