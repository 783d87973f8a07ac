#pragma once

#include "fabric/shm/shm_link.hpp"

namespace cofab::fabric {

/// Links to the processes on this host. It polls the links that were active lately, and hears of
/// the others through its doorbell.
class shm_transport final : public transport {
 public:
  shm_transport(const transport_host& host, std::size_t job_size);

  offer make_offer(peer_id peer, bool dialled, const channel& side_channel,
                   link_makings& made) override;
  std::unique_ptr<transport_link> open(const link_terms& terms) override;

  bool poll(bool waiting) noexcept {
    bool news = false;
    if (doorbell_.rung()) [[unlikely]] {
      answer_doorbell();
      news = true;
    }
    for (shm_link* watched : watched_) {
      if (watched->receive(events_, waiting)) {
        news = true;
        // Looking for a further frame costs a cache miss, which a waiting task should not pay.
        for (unsigned more = waiting ? 0 : frames_per_poll;
             more != 0 && watched->receive(events_);) {
          --more;
        }
      }
    }
    return news;
  }

  void stop_watching_quiet_links() noexcept;

  /// Returns whether it is safe to sleep.
  bool arm() noexcept;
  void disarm() noexcept { doorbell_.set_asleep(false); }

  // For the links.
  [[nodiscard]] const transport_host& host() const noexcept { return host_; }
  [[nodiscard]] std::size_t ring_capacity(peer_id peer) const noexcept;
  void add(peer_id peer, shm_link& added);
  void remove(peer_id peer, shm_link& removed) noexcept;

  void turn_to(shm_link& partner) noexcept {
    if (partner_ != &partner && partner_ != nullptr) {
      partner_->end_dialogue();
    }
    partner_ = &partner;
  }

 private:
  static constexpr unsigned frames_per_poll = 256;

  void answer_doorbell() noexcept;
  void watch(shm_link& active);

  /// Returns false, and goes on watching, if a frame has just come.
  static bool look_away(shm_link& quiet) noexcept;

  const transport_host& host_;
  link_events& events_;
  std::size_t ring_capacity_;
  unique_fd doorbell_memory_;
  shm::doorbell doorbell_;
  std::vector<shm_link*> links_;
  std::vector<shm_link*> watched_;
  shm_link* partner_ = nullptr;
};

}  // namespace cofab::fabric
