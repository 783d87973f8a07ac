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
      : touched_(work.touched),
        rank_(rank),
        source_((rank + work.ranks - 1) % work.ranks),
        thread_(thread),
        message_words_(work.bytes / sizeof(word)),
        stride_(work.one_buffer ? 0 : message_words_),
        out_(work.sends(rank_) ? window_words(work) : 0),
        in_(work.sends(source_) ? window_words(work) : 0) {}

  /// The buffers for message `index` of the window.
  std::span<const word> out(std::size_t index = 0) const { return slot(out_, index); }
  std::span<word> in(std::size_t index = 0) { return slot(in_, index); }

  void produce() {
    if (touched_) {
      write();
    }
  }

  void consume() {
    if (touched_) {
      read();
    }
  }

  void begin_sample() {
    if (!touched_) {
      write();
    }
  }

  /// Whether every byte that arrived was right.
  [[nodiscard]] bool end_sample() {
    if (!touched_) {
      read();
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

  std::size_t window_words(const workload& work) const {
    return (work.window - 1) * stride_ + message_words_;
  }

  std::span<word> slot(const buffer& from, std::size_t index) const {
    return from.words().subspan(index * stride_, message_words_);
  }

  // Out of line, so that every side runs the same loop whatever surrounds the call.
  [[gnu::noinline, gnu::aligned(64)]] void write() {
    word value = first_word(rank_, ++writes_);
    for (word& each : out_.words()) {
      each = value;
      value += step;
    }
  }

  [[gnu::noinline, gnu::aligned(64)]] void read() {
    word expected = first_word(source_, ++reads_);
    word wrong = 0;
    for (const word each : in_.words()) {
      wrong |= each ^ expected;
      expected += step;
    }
    wrong_bits_ |= wrong;
  }

  bool touched_;
  int rank_;
  int source_;
  int thread_;
  std::size_t message_words_;
  std::size_t stride_;
  buffer out_;
  buffer in_;
  word writes_ = 0;
  word reads_ = 0;
  word wrong_bits_ = 0;
};

}  // namespace bench
