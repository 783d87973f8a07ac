#include "fabric/shm/shm_transport.hpp"

#include <fcntl.h>

namespace cofab::fabric {
namespace {

constexpr std::size_t smallest_ring = 64 << 10;
constexpr std::size_t largest_ring = 512 << 10;

/// The two ends of a service's connection may be in jobs of different sizes.
constexpr std::size_t service_ring = 256 << 10;

/// What the rings of a rank that talks to every other may add up to.
constexpr std::size_t ring_budget = std::size_t{16} << 20;

/// Polling this many links costs less than a ring of the doorbell.
constexpr std::size_t always_watched = 4;

}  // namespace

shm_transport::shm_transport(const transport_host& host, std::size_t job_size)
    : host_(host),
      events_(host.events),
      ring_capacity_(
          std::clamp(std::bit_floor(ring_budget / (2 * job_size)), smallest_ring, largest_ring)),
      doorbell_memory_(make_shared_memory("cofab-doorbell", shm::doorbell::size_for(job_size))),
      doorbell_(doorbell_memory_),
      links_(job_size) {}

std::size_t shm_transport::ring_capacity(peer_id peer) const noexcept {
  return host_.is_outside_job(peer) ? service_ring : ring_capacity_;
}

offer shm_transport::make_offer(peer_id peer, bool dialled, const channel&, link_makings& made) {
  made.descriptors.emplace_back(checked(fcntl(doorbell_memory_.get(), F_DUPFD_CLOEXEC, 0), "dup"));
  if (!dialled) {
    made.descriptors.push_back(
        make_shared_memory("cofab-link", shm::segment_size(ring_capacity(peer))));
  }
  offer ours;
  // Peers have mapped the doorbell, so it cannot grow: those beyond its end share a slot.
  ours.slot = static_cast<std::uint32_t>(peer % doorbell_.slots());
  return ours;
}

std::unique_ptr<transport_link> shm_transport::open(const link_terms& terms) {
  return std::make_unique<shm_link>(*this, terms);
}

void shm_transport::add(peer_id peer, shm_link& added) {
  links_.resize(std::max<std::size_t>(links_.size(), peer + 1));
  links_[peer] = &added;
  watch(added);
}

void shm_transport::remove(peer_id peer, shm_link& removed) noexcept {
  if (peer < links_.size()) {
    links_[peer] = nullptr;
  }
  std::erase(watched_, &removed);
  if (partner_ == &removed) {
    partner_ = nullptr;
  }
}

void shm_transport::watch(shm_link& active) {
  if (!active.watched()) {
    active.set_watched(true);
    watched_.push_back(&active);
  }
}

void shm_transport::answer_doorbell() noexcept {
  doorbell_.answer([this](std::size_t slot) {
    for (std::size_t peer = slot; peer < links_.size(); peer += doorbell_.slots()) {
      if (links_[peer] != nullptr) {
        watch(*links_[peer]);
      }
    }
  });
}

bool shm_transport::look_away(shm_link& quiet) noexcept {
  quiet.set_watched(false);
  if (quiet.has_frame()) {
    quiet.set_watched(true);
  }
  return !quiet.watched();
}

void shm_transport::stop_watching_quiet_links() noexcept {
  if (watched_.size() > always_watched) {
    std::erase_if(watched_,
                  [](shm_link* each) { return !each->take_activity() && look_away(*each); });
  }
}

bool shm_transport::arm() noexcept {
  std::erase_if(watched_, [](shm_link* each) { return look_away(*each); });
  doorbell_.set_asleep(true);
  return watched_.empty() && !doorbell_.rung();
}

}  // namespace cofab::fabric
