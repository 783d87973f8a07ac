// The buffers of one thread of one rank, the data that goes into them, and the check of what came
// out.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>

#include "workloads.hpp"

namespace bench {

using word = std::uint64_t;

/// A side calls `produce` before it sends a window and `consume` once it has received one. They do
/// nothing unless the workload is touched; otherwise the data is made and checked off the clock.
class payload {
 public:
  payload(const workload& work, int rank, int thread)
      : kind_(work.kind),
        touched_(work.touched),
        rank_(rank),
        ranks_(work.ranks),
        source_((rank + work.ranks - 1) % work.ranks),
        thread_(thread),
        message_bytes_(work.bytes),
        message_words_((work.bytes + sizeof(word) - 1) / sizeof(word)),
        stride_(work.one_buffer ? 0 : message_words_),
        words_(buffer_words(work)),
        out_memory_(work.sends(rank_) ? words_ : 0),
        in_memory_(work.sends(source_) ? words_ : 0) {}

  /// The buffers for message `index` of the window.
  std::span<const word> out(std::size_t index = 0) const { return slot(out_, index); }
  std::span<word> in(std::size_t index = 0) { return slot(in_, index); }

  /// The same to the byte.
  std::span<const std::byte> outgoing(std::size_t index = 0) const {
    return std::as_bytes(out(index)).first(message_bytes_);
  }
  std::span<std::byte> incoming(std::size_t index = 0) {
    return std::as_writable_bytes(in(index)).first(message_bytes_);
  }

  /// The same for all messages at once. Collectives that deal out or collect have one for each
  /// rank.
  std::span<const word> all_out() const { return out_; }
  std::span<word> all_in() { return in_; }

  /// What this rank passes to a broadcast.
  std::span<word> broadcast_from(int root) { return root == rank_ ? out_ : in_; }

  /// How large a one-sided window has to be.
  std::size_t words() const { return words_; }

  /// Moves the buffer that the other rank accesses into this rank's part of a one-sided window.
  void expose_in(std::span<word> local) {
    std::span<word>& exposed = kind_ == pattern::get ? out_ : in_;
    exposed = local.first(exposed.size());
  }

  /// Takes the total of the old values that the fetch-adds of one sample returned.
  void check_fetched(word total, std::size_t iterations) {
    wrong_bits_ |= total ^ (out_.front() * (iterations * (iterations - 1) / 2));
  }

  void produce() {
    if (touched_) {
      write();
    }
  }

  void consume() {
    if (touched_) {
      read(1);
    }
  }

  void begin_sample() {
    if (accumulates()) {
      std::ranges::fill(in_, word{0});
    }
    if (!touched_) {
      write();
    }
  }

  /// Whether every byte that arrived was right.
  [[nodiscard]] bool end_sample(std::size_t iterations) {
    if (!touched_) {
      read(accumulates() ? iterations : 1);
    }
    return wrong_bits_ == 0;
  }

 private:
  class buffer {
   public:
    explicit buffer(std::size_t count)
        : words_(static_cast<word*>(::operator new(count * sizeof(word), alignment)), count) {
      std::ranges::fill(words_, word{0});
    }

    buffer(const buffer&) = delete;
    buffer& operator=(const buffer&) = delete;
    ~buffer() { ::operator delete(words_.data(), alignment); }

    std::span<word> words() const { return words_; }

   private:
    static constexpr std::align_val_t alignment{4096};
    std::span<word> words_;
  };

  // Data differs by sender, thread, generation and position, so stale or stray bytes do not pass.
  static constexpr word step = 0x9e3779b97f4a7c15;

  word first_word(int sender, word generation) const {
    return ((generation << 24) + static_cast<word>((thread_ << 16) + sender)) * 0xd1342543de82ef95;
  }

  bool accumulates() const { return kind_ == pattern::accumulate || kind_ == pattern::fetch_add; }

  bool sums() const {
    return kind_ == pattern::reduce || kind_ == pattern::allreduce || kind_ == pattern::scan;
  }
  bool deals_out() const { return kind_ == pattern::alltoall || kind_ == pattern::scatter; }
  bool collects() const { return kind_ == pattern::allgather || kind_ == pattern::gather; }

  std::size_t buffer_words(const workload& work) const {
    const auto messages =
        deals_out() || collects() ? static_cast<std::size_t>(ranks_) : work.window;
    return (messages - 1) * stride_ + message_words_;
  }

  std::span<word> slot(std::span<word> from, std::size_t index) const {
    return from.subspan(index * stride_, message_words_);
  }

  /// Checks the next generation, which has been added up `times` times.
  void read(word times) {
    ++reads_;
    if (sums()) {
      const int senders = kind_ == pattern::scan ? rank_ + 1 : ranks_;
      word total = 0;
      for (int sender = 0; sender < senders; ++sender) {
        total += first_word(sender, reads_);
      }
      compare(in_, total, static_cast<word>(senders) * step);
    } else if (deals_out() || collects()) {
      const word earlier_blocks =
          deals_out() ? static_cast<word>(rank_) * message_words_ * step : 0;
      for (int sender = 0; sender < ranks_; ++sender) {
        compare(in(static_cast<std::size_t>(sender)), first_word(sender, reads_) + earlier_blocks,
                step);
      }
    } else if (const std::size_t odd = message_bytes_ % sizeof(word); odd != 0 && !in_.empty()) {
      const word first = first_word(source_, reads_);
      compare(in_.first(in_.size() - 1), first, step);
      // Bytes behind the message must still be zero.
      const word last = first + (in_.size() - 1) * step;
      wrong_bits_ |= in_.back() ^ (last & ((word{1} << 8 * odd) - 1));
    } else {
      compare(in_, times * first_word(source_, reads_), times * step);
    }
  }

  // Out of line, so that every side runs the same loop whatever surrounds the call.
  [[gnu::noinline, gnu::aligned(64)]] void write() {
    word value = first_word(rank_, ++writes_);
    for (word& each : out_) {
      each = value;
      value += step;
    }
  }

  [[gnu::noinline, gnu::aligned(64)]] void compare(std::span<const word> found, word expected,
                                                   word increment) {
    word wrong = 0;
    for (const word each : found) {
      wrong |= each ^ expected;
      expected += increment;
    }
    wrong_bits_ |= wrong;
  }

  pattern kind_;
  bool touched_;
  int rank_;
  int ranks_;
  int source_;
  int thread_;
  std::size_t message_bytes_;
  std::size_t message_words_;
  std::size_t stride_;
  std::size_t words_;
  buffer out_memory_;
  buffer in_memory_;
  std::span<word> out_ = out_memory_.words();
  std::span<word> in_ = in_memory_.words();
  word writes_ = 0;
  word reads_ = 0;
  word wrong_bits_ = 0;
};

}  // namespace bench
