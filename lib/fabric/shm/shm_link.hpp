#pragma once

#include "fabric/shm/doorbell.hpp"
#include "fabric/shm/lane.hpp"
#include "fabric/shm/process_copier.hpp"
#include "fabric/transport.hpp"
#include "sched/look_timer.hpp"

namespace cofab::fabric {

class shm_transport;

/// A link through a segment that two processes map: a ring and a lane each way, and the express
/// line.
class shm_link final : public transport_link {
 public:
  shm_link(shm_transport& owner, const link_terms& terms);
  ~shm_link() override;

  bool has_room(std::size_t size, std::size_t frames) noexcept override {
    return outbound_.has_room(size, frames);
  }
  bool transmit(bytes head, bytes body) noexcept override;
  shared_copier* copier() noexcept override { return &copier_; }
  bool share(std::uint32_t label, const unique_fd& memory) noexcept override {
    return channel_.send(bytes_of(note{.what = note::kind::memory, .label = label}), {&memory, 1});
  }
  [[nodiscard]] std::string description() const override { return "shared memory"; }

  void activate() noexcept override;
  [[nodiscard]] bool safe_to_close() const noexcept override { return true; }
  bool wind_down(bool complete) noexcept override;

  /// Delivers the next frame, if it is here.
  [[gnu::always_inline]] bool receive(link_events& events, bool waiting = false) noexcept {
    const shm::frame_word ring_word = inbound_.peek();
    if (ring_word.size != 0 && is_next(ring_word)) {
      receive_from_ring(ring_word, events);
      return true;
    }
    if (expected_output_ != 0 && waiting) {
      outbound_.prepare_for(std::exchange(expected_output_, 0));
    }
    if (dialogue_ == way::lane && waiting) {
      reply_timer_.before_look();
    }
    if (const shm::frame_word lane_word = inbound_lane_.peek();
        lane_word.size != 0 && is_next(lane_word)) {
      receive_from_lane(lane_word, events);
      return true;
    }
    if (dialogue_ == way::express && waiting) {
      echo_timer_.before_look();
      // A plain load would share the line, and our reply would have to fetch it a second time.
      detail::prefetch_for_writing(&their_express_);
    }
    const shm::frame_word word = shm::load_word(their_express_.word);
    if (word.sent == express_taken_ || !is_next(word)) {
      return false;
    }
    const auto frame = their_express_.frame;
    ++express_taken_;
    last_came_ = way::express;
    echo_timer_.on_found();
    accept(word);
    events.on_frame(peer_, bytes_of(frame).first(std::min<std::size_t>(word.size, sizeof frame)));
    return true;
  }

  [[nodiscard]] bool has_frame() const noexcept {
    return inbound_.peek().size != 0 || inbound_lane_.peek().size != 0 ||
           shm::load_word(their_express_.word).sent != express_taken_;
  }

  [[nodiscard]] bool watched() const noexcept { return watched_; }
  void set_watched(bool watched) noexcept;

  /// Whether any frame has gone either way since the last call.
  bool take_activity() noexcept {
    return std::exchange(last_activity_, sent_ + received_) != sent_ + received_;
  }

  void end_dialogue() noexcept { dialogue_ = way::ring; }

 private:
  enum class way : unsigned char { ring, lane, express };

  [[nodiscard]] bool is_next(shm::frame_word word) const noexcept {
    return word.sequence == static_cast<std::uint16_t>(received_);
  }

  [[nodiscard]] shm::frame_word word_for(std::uint16_t size) const noexcept {
    return {static_cast<std::uint16_t>(sent_),
            size,
            static_cast<std::uint8_t>(received_),
            express_sent_,
            express_taken_,
            inbound_lane_.count()};
  }

  void accept(shm::frame_word word) noexcept {
    crossing_ = word.expected != static_cast<std::uint8_t>(sent_);
    outbound_lane_.on_taken(word.lane_taken);
    ++received_;
    express_free_ = word.express_taken == express_sent_;
  }

  void receive_from_ring(shm::frame_word word, link_events& events) noexcept;
  void receive_from_lane(shm::frame_word word, link_events& events) noexcept;
  void alert_peer() noexcept;
  void ring_doorbell() noexcept;
  [[nodiscard]] shm::segment_header& header() const noexcept;
  [[nodiscard]] std::byte* ring_memory(std::size_t side) const noexcept;

  shm_transport& owner_;
  peer_id peer_;
  std::size_t side_;
  mapping segment_;
  std::size_t ring_capacity_;

  shm::express_slot& our_express_;
  shm::express_slot& their_express_;
  std::uint8_t express_sent_ = 0;
  std::uint8_t express_taken_ = 0;
  bool express_free_ = true;
  /// Both sides send at once, as in a barrier, and would fight over the express line.
  bool crossing_ = false;
  way last_came_ = way::ring;
  /// We have answered a frame the way it came, and have not turned to another peer since. The ring
  /// stands for none.
  way dialogue_ = way::ring;
  bool watched_ = false;
  detail::look_timer echo_timer_ = detail::look_timer::for_echo();
  detail::look_timer reply_timer_ = detail::look_timer::for_reply();
  const std::atomic<bool>& peer_watching_;
  shm::lane_reader inbound_lane_;
  shm::lane_writer outbound_lane_;
  shm::ring_reader inbound_;
  shm::ring_writer outbound_;
  /// What small frames we sent since the last wait, as a guess at what will follow it.
  std::size_t expected_output_ = 0;
  std::uint32_t last_activity_ = 0;

  shm::doorbell peer_doorbell_;
  std::size_t our_slot_;
  channel& channel_;
  shm::process_copier copier_;
};

}  // namespace cofab::fabric
