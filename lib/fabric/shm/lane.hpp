#pragma once

#include "fabric/shm/ring.hpp"

namespace cofab::fabric::shm {

/// One end of a lane, which carries small frames one way. Its writer owns each slot before it needs
/// it, so a frame costs one move between the cores. In a ring it costs two, since the reader's
/// processor fetches the lines ahead.
class lane_cursor {
 public:
  explicit lane_cursor(lane_slots& slots) noexcept : slots_(slots) {}

  /// How many frames have passed this end. It wraps.
  [[nodiscard]] std::uint8_t count() const noexcept { return count_; }

 protected:
  /// Out of order, which no processor follows.
  [[nodiscard]] lane_slot& slot_for(unsigned number) const noexcept {
    return slots_[(number & 1) << 1 | (number & 2) >> 1];
  }

  /// Calls `fetch` for each line from `first` on that a frame like the last would fill.
  void for_each_line(unsigned number, std::size_t first,
                     void (*fetch)(const void*)) const noexcept {
    const auto* const start = reinterpret_cast<const std::byte*>(&slot_for(number));
    for (std::size_t offset = first * line_size; offset < sizeof(frame_word) + last_size_;
         offset += line_size) {
      fetch(start + offset);
    }
  }

  std::uint8_t count_ = 0;
  std::size_t last_size_ = 0;

 private:
  lane_slots& slots_;
};

class lane_writer : public lane_cursor {
 public:
  using lane_cursor::lane_cursor;

  [[nodiscard]] bool takes(std::size_t size) const noexcept {
    return size <= sizeof(lane_slot::frame) &&
           static_cast<std::uint8_t>(count_ - taken_) < lane_length;
  }

  void write(frame_word word, bytes head, bytes body) noexcept {
    lane_slot& slot = slot_for(count_);
    copy_bytes(slot.frame.data() + head.size(), body);
    copy_bytes(slot.frame.data(), head);
    word.sent = ++count_;
    store_word(slot.word, word);
    last_size_ = word.size;
  }

  /// Takes over the slot for the frame after next.
  void prepare() const noexcept { for_each_line(count_ + 1U, 0, detail::prefetch_for_writing); }

  void on_taken(std::uint8_t taken) noexcept { taken_ = taken; }

 private:
  std::uint8_t taken_ = 0;
};

class lane_reader : public lane_cursor {
 public:
  using lane_cursor::lane_cursor;

  /// Its size is 0 if no frame is there.
  [[nodiscard]] frame_word peek() const noexcept {
    for_each_line(count_, 1, detail::prefetch);
    const frame_word word = load_word(slot_for(count_).word);
    return word.sent == static_cast<std::uint8_t>(count_ + 1) ? word : frame_word{};
  }

  /// Copies the frame out, since whatever we send next frees its slot.
  bytes take(frame_word word) noexcept {
    last_size_ = std::min<std::size_t>(word.size, copy_.size());
    copy_bytes(copy_.data(), bytes(slot_for(count_++).frame).first(last_size_));
    return bytes(copy_).first(last_size_);
  }

 private:
  decltype(lane_slot::frame) copy_{};
};

}  // namespace cofab::fabric::shm
