#include "fabric/shm/shm_link.hpp"

#include "fabric/shm/shm_transport.hpp"

namespace cofab::fabric {
namespace {

/// Up to half a ring, two copies that overlap beat one by the kernel.
link_limits limits_for(std::size_t ring_capacity) {
  return {.frame = shm::frame_limit, .batch = 1024, .eager = ring_capacity / 2};
}

// Each side passes its doorbell first. The side that answers also passes the segment.
const unique_fd& descriptor_at(std::span<const unique_fd> descriptors, std::size_t index) {
  if (index >= descriptors.size()) {
    throw error(errc::limit_exceeded, "no descriptor was free for the peer's shared memory");
  }
  return descriptors[index];
}

std::size_t checked_capacity(const mapping& segment, std::size_t ring_capacity) {
  if (segment.size() != shm::segment_size(ring_capacity)) {
    throw error(errc::handshake_refused, "the shared segment has the wrong size");
  }
  return ring_capacity;
}

}  // namespace

shm_link::shm_link(shm_transport& owner, const link_terms& terms)
    : transport_link(limits_for(owner.ring_capacity(terms.peer))),
      owner_(owner),
      peer_(terms.peer),
      side_(terms.dialled ? 1 : 0),
      segment_(descriptor_at(terms.dialled ? terms.their_descriptors : terms.ours.descriptors, 1)),
      ring_capacity_(checked_capacity(segment_, owner.ring_capacity(peer_))),
      our_express_(header().express[side_]),
      their_express_(header().express[1 - side_]),
      peer_watching_(header().sides[1 - side_].watching),
      inbound_lane_(header().lanes[1 - side_]),
      outbound_lane_(header().lanes[side_]),
      inbound_(ring_memory(1 - side_), ring_capacity_, header().sides[side_].consumed),
      outbound_(ring_memory(side_), ring_capacity_, header().sides[1 - side_].consumed),
      peer_doorbell_(descriptor_at(terms.their_descriptors, 0)),
      our_slot_(terms.theirs.slot),
      channel_(terms.side_channel),
      copier_(header().copies[side_], header().copies[1 - side_], channel_) {
  if (!peer_doorbell_.has_slot(our_slot_)) {
    throw error(errc::handshake_refused, "the peer's doorbell is too small");
  }
}

shm_link::~shm_link() { owner_.remove(peer_, *this); }

shm::segment_header& shm_link::header() const noexcept {
  return *reinterpret_cast<shm::segment_header*>(segment_.data());
}

std::byte* shm_link::ring_memory(std::size_t side) const noexcept {
  return segment_.data() + sizeof(shm::segment_header) +
         side * (ring_capacity_ + shm::ring_overhang);
}

void shm_link::activate() noexcept {
  owner_.add(peer_, *this);
  owner_.host().events.on_up(peer_, *this);
}

bool shm_link::transmit(bytes head, bytes body) noexcept {
  const auto size = static_cast<std::uint16_t>(head.size() + body.size());
  const way chosen = size <= sizeof our_express_.frame && express_free_ && !crossing_ ? way::express
                     : outbound_lane_.takes(size)                                     ? way::lane
                                                                                      : way::ring;
  if (chosen == way::express) {
    auto* frame = reinterpret_cast<std::byte*>(our_express_.frame.data());
    copy_bytes(frame, head);
    copy_bytes(frame + head.size(), body);
    ++express_sent_;
    shm::store_word(our_express_.word, word_for(size));
    express_free_ = false;
    owner_.turn_to(*this);
    dialogue_ = last_came_ == way::express ? way::express : way::ring;
    echo_timer_.start();
  } else if (chosen == way::lane) {
    outbound_lane_.write(word_for(size), head, body);
    owner_.turn_to(*this);
    dialogue_ = last_came_ == way::lane && !crossing_ ? way::lane : way::ring;
    reply_timer_.start();
  } else if (outbound_.has_room(size, 1)) {
    outbound_.write(word_for(size), head, body);
    end_dialogue();
  } else {
    return false;
  }
  left_ = ++sent_;
  alert_peer();
  if (chosen == way::lane) {
    outbound_lane_.prepare();
  } else if (size > shm::line_size && size < shm::store_policy::smallest_frame) {
    expected_output_ = std::min<std::size_t>(expected_output_ + size, 4096);
  }
  return true;
}

void shm_link::receive_from_ring(shm::frame_word word, link_events& events) noexcept {
  if (word.size > shm::frame_limit) [[unlikely]] {
    owner_.host().on_broken(peer_, "sent a frame that is too large");
    --received_;  // No later frame is in sequence.
    return;
  }
  dialogue_ = last_came_ = way::ring;
  inbound_.prefetch(word.size);
  accept(word);
  events.on_frame(peer_, {inbound_.frame(), word.size});
  if (inbound_.pop(word.size)) {
    alert_peer();
  }
}

void shm_link::receive_from_lane(shm::frame_word word, link_events& events) noexcept {
  const bytes frame = inbound_lane_.take(word);
  last_came_ = way::lane;
  reply_timer_.on_found();
  accept(word);
  events.on_frame(peer_, frame);
}

inline void shm_link::alert_peer() noexcept {
  // Pairs with `set_watched`: either the peer sees our write, or we see that it has looked away.
  detail::full_fence();
  if (!peer_watching_.load(std::memory_order_relaxed)) [[unlikely]] {
    ring_doorbell();
  }
}

void shm_link::ring_doorbell() noexcept {
  if (peer_doorbell_.ring(our_slot_)) {
    channel_.send(bytes_of(note{note::kind::wake_up}));
  }
}

void shm_link::set_watched(bool watched) noexcept {
  watched_ = watched;
  header().sides[side_].watching.store(watched, std::memory_order_relaxed);
  detail::full_fence();
}

bool shm_link::wind_down(bool) noexcept {
  for (std::size_t lines = ring_capacity_ / shm::line_size + shm::lane_length + 1;
       lines != 0 && receive(owner_.host().events); --lines) {
  }
  return true;
}

}  // namespace cofab::fabric
