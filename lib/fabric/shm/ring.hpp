#pragma once

#include "fabric/copy.hpp"
#include "fabric/link.hpp"
#include "fabric/shm/layout.hpp"

#include <algorithm>
#include <bit>
#include "fabric/shm/store_policy.hpp"

namespace cofab::fabric::shm {

inline frame_word load_word(std::uint64_t& word) noexcept {
  return std::bit_cast<frame_word>(std::atomic_ref(word).load(std::memory_order_acquire));
}

inline void store_word(std::uint64_t& word, frame_word value) noexcept {
  std::atomic_ref(word).store(std::bit_cast<std::uint64_t>(value), std::memory_order_release);
}

/// One end of a ring of frames. Each frame starts a line with its `frame_word`.
class ring_cursor {
 public:
  ring_cursor(std::byte* memory, std::size_t capacity,
              std::atomic<std::uint64_t>& consumed) noexcept
      : memory_(memory), capacity_(capacity), consumed_(consumed), next_(memory) {}

 protected:
  [[nodiscard]] std::uint64_t position_after(std::size_t size) const noexcept {
    const std::size_t length = (sizeof(frame_word) + size + line_size - 1) & ~(line_size - 1);
    return std::min(position_ + length, (position_ | (capacity_ - 1)) + 1);
  }

  void advance(std::size_t size) noexcept {
    position_ = position_after(size);
    next_ = memory_ + (position_ & (capacity_ - 1));
  }

  static std::uint64_t& word_at(std::byte* line) noexcept {
    return *reinterpret_cast<std::uint64_t*>(line);
  }

  std::byte* memory_;
  std::size_t capacity_;
  std::atomic<std::uint64_t>& consumed_;
  std::byte* next_;
  std::uint64_t position_ = 0;
  std::uint64_t known_consumed_ = 0;
};

class ring_writer : public ring_cursor {
 public:
  using ring_cursor::ring_cursor;

  bool has_room(std::size_t size, std::size_t frames) noexcept {
    const std::uint64_t end = position_ + size + frames * (sizeof(frame_word) + line_size);
    if (end - known_consumed_ >= capacity_) [[unlikely]] {
      known_consumed_ = consumed_.load(std::memory_order_acquire);
      return end - known_consumed_ < capacity_;
    }
    return true;
  }

  /// While there is nothing else to do, fetches the lines that the next `size` bytes will fill.
  void prepare_for(std::size_t size) noexcept {
    const std::size_t end = size + 2 * line_size;
    if (has_room(end, 1)) {
      for (std::size_t offset = line_size; offset < end; offset += line_size) {
        detail::prefetch_for_writing(memory_ + ((position_ + offset) & (capacity_ - 1)));
      }
    }
  }

  /// The reader polls the first line, so that is written last and all at once.
  void write(frame_word word, bytes head, bytes body) noexcept {
    constexpr std::size_t first_line_room = line_size - sizeof(frame_word);
    std::byte* const start = next_;
    std::byte* const frame = start + sizeof(frame_word);
    const std::size_t head_first = std::min(head.size(), first_line_room);
    const std::size_t body_first = std::min(body.size(), first_line_room - head_first);
    advance(word.size);
    // Old payload must not pass for the next frame's word.
    store_word(word_at(next_), {});
    const auto write_rest = [&](bool bypass_cache) {
      const auto copy = bypass_cache ? copy_past_cache : copy_bytes;
      if (head_first != head.size()) {
        copy(frame + head_first, head.subspan(head_first));
      }
      if (body_first != body.size()) {
        copy(frame + head.size() + body_first, body.subspan(body_first));
      }
    };
    if (word.size >= store_policy::smallest_frame) {
      stores_.write(word.size, write_rest);
    } else {
      write_rest(false);
    }
    copy_bytes(frame, head.first(head_first));
    copy_bytes(frame + head.size(), body.first(body_first));
    store_word(word_at(start), word);
  }

 private:
  store_policy stores_;
};

class ring_reader : public ring_cursor {
 public:
  using ring_cursor::ring_cursor;

  /// Its size is 0 if no frame is there.
  [[nodiscard]] frame_word peek() const noexcept { return load_word(word_at(next_)); }
  [[nodiscard]] const std::byte* frame() const noexcept { return next_ + sizeof(frame_word); }

  /// Overlaps the cache misses of a frame, which parsing would take one by one.
  void prefetch(std::size_t size) const noexcept {
    size = std::min<std::size_t>(size, 4096);
    for (std::size_t offset = line_size; offset < size + sizeof(frame_word); offset += line_size) {
      detail::prefetch(next_ + offset);
    }
  }

  /// Returns true if it told the writer of the room, which it does a quarter of a ring at a time.
  bool pop(std::size_t size) noexcept {
    advance(size);
    if (position_ - known_consumed_ < capacity_ / 4) [[likely]] {
      return false;
    }
    known_consumed_ = position_;
    consumed_.store(position_, std::memory_order_release);
    return true;
  }
};

}  // namespace cofab::fabric::shm
