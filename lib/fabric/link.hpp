#pragma once

#include "fabric/posix.hpp"

#include <cofab/error.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace cofab::fabric {

using bytes = std::span<const std::byte>;
using peer_id = std::uint32_t;

template <class T>
bytes bytes_of(const T& value) noexcept {
  return std::as_bytes(std::span(&value, 1));
}

/// Why a peer is gone.
struct failure {
  errc code;
  std::string reason;
};

/// Names a large message on its link. The sender reuses an index, each time with a new generation.
struct transfer_id {
  std::uint32_t index;
  std::uint32_t generation;

  bool operator==(const transfer_id&) const = default;
};

/// What a peer needs in order to reach our memory.
struct remote_region {
  std::uint64_t address;
  std::uint64_t key;
};

/// Memory that a peer may reach until this is destroyed.
struct exposure {
  virtual ~exposure() = default;
  remote_region region{};
};

/// Bulk data that the sender writes straight into the receiver's buffer.
class remote_writer {
 public:
  /// Null if the memory cannot be registered.
  virtual std::unique_ptr<exposure> expose(std::span<std::byte> buffer) = 0;

  /// Returns false if nothing was started. Otherwise `link_events::on_written` follows, once no
  /// later frame can overtake the data, unless the link goes down first.
  virtual bool write(transfer_id id, bytes data, remote_region target) = 0;

 protected:
  ~remote_writer() = default;
};

/// Bulk data that both ends copy in pieces, so that either can finish it alone.
class shared_copier {
 public:
  enum class role { sender, receiver };

  enum class progress {
    more,       // Call `copy_piece` again.
    peer_last,  // Nothing is left to take, and the peer will say when it has done its piece.
    finished,   // That was the last piece: tell the peer.
    failed,     // That was the last piece, but some could not be copied.
  };

  /// The sender makes a message claimable. Returns false if it must travel some other way.
  virtual bool offer(transfer_id id, std::size_t size) noexcept = 0;

  /// For an offered message, exactly one of these two succeeds.
  virtual bool withdraw(transfer_id id) noexcept = 0;
  virtual bool claim(transfer_id id) noexcept = 0;

  /// False once the system has refused this process access to the peer's memory.
  [[nodiscard]] virtual bool permitted() const noexcept = 0;

  virtual progress copy_piece(role side, transfer_id id, std::span<std::byte> local,
                              std::uint64_t remote) noexcept = 0;

 protected:
  ~shared_copier() = default;
};

/// The sizes that suit a transport.
struct link_limits {
  /// The largest frame.
  std::size_t frame;
  /// Small messages share a frame until it is this large, or larger in a burst.
  std::size_t batch;
  /// Above this, a message waits for its receive and moves as bulk data.
  std::size_t eager;
  /// The smallest body that `transmit` borrows. It copies smaller ones.
  std::size_t borrowed = ~std::size_t{0};
};

/// How often a peer was not ready, as far as the transport can see.
struct rnr_tally {
  /// Operations that the peer's NIC refused, and times that the provider began to back off.
  std::uint64_t events = 0;
  /// Operations that cofab sent again.
  std::uint64_t resends = 0;
};

enum class direction : bool { write, read };

/// Carries frames to one peer, reliably and in order. Frame counts wrap.
class link {
 public:
  explicit link(link_limits sizes) noexcept : limits(sizes) {}
  virtual ~link() = default;
  link(const link&) = delete;
  link& operator=(const link&) = delete;

  /// Whether the next `frames` frames would all be taken, if they add up to `size`.
  virtual bool has_room(std::size_t size, std::size_t frames) noexcept = 0;

  /// Sends `head` and `body` as one frame, or returns false for lack of room. `head` is copied;
  /// `body` is borrowed until the frame has left.
  virtual bool transmit(bytes head, bytes body) noexcept = 0;

  virtual remote_writer* writer() noexcept { return nullptr; }
  virtual shared_copier* copier() noexcept { return nullptr; }

  /// Writes or reads memory that the peer has from `network::expose`. Returns false if nothing was
  /// started. Otherwise `link_events::on_accessed` follows, once the data is in its place, unless
  /// the link goes down first.
  virtual bool access(direction, std::span<std::byte> /*local*/, remote_region, void* /*token*/) {
    return false;
  }

  /// Passes memory for the peer to map, if both sides `share_memory`. Returns false if that must
  /// be tried again later.
  virtual bool share(std::uint32_t /*label*/, const unique_fd& /*memory*/) noexcept {
    return false;
  }

  /// For people: "shared memory", "libfabric tcp".
  [[nodiscard]] virtual std::string description() const = 0;

  [[nodiscard]] std::uint32_t frames_sent() const noexcept { return sent_; }

  /// Whether the first `count` frames need nothing more from this process.
  [[nodiscard]] bool have_left(std::uint32_t count) const noexcept {
    return static_cast<std::int32_t>(left_ - count) >= 0;
  }

  /// Whether the peer is in RNR back-off, ours or the provider's. There is no room meanwhile, so
  /// that sends wait where they can still be withdrawn. It ends in a `poll` that returns true.
  [[nodiscard]] bool backing_off() const noexcept { return backing_off_; }
  [[nodiscard]] rnr_tally rnr_counts() const noexcept { return rnr_counts_; }

  const link_limits limits;

 protected:
  /// Counts start just below the wrap, so that every run exercises it.
  static constexpr std::uint32_t first_frame = ~std::uint32_t{0} - 100;

  std::uint32_t sent_ = first_frame;
  std::uint32_t left_ = first_frame;
  bool backing_off_ = false;
  rnr_tally rnr_counts_;
};

/// How the layer above hears from the network. Calls come only from `attach`, `poll`, `arm` and
/// `check_events`.
class link_events {
 public:
  /// Comes before the first frame. The link is valid until `on_down`.
  virtual void on_up(peer_id peer, link& opened) noexcept = 0;

  /// `frame` is valid during the call only, and a hostile peer could still be changing it.
  virtual void on_frame(peer_id peer, bytes frame) noexcept = 0;

  virtual void on_written(peer_id peer, transfer_id id) noexcept = 0;
  virtual void on_accessed(void* token) noexcept = 0;

  /// `memory` is empty if this process had no descriptor free.
  virtual void on_shared(peer_id peer, std::uint32_t label, const unique_fd& memory) noexcept = 0;

  /// Final, and after the last frame. A peer can go down without ever having been up.
  virtual void on_down(peer_id peer, failure why) noexcept = 0;

 protected:
  ~link_events() = default;
};

}  // namespace cofab::fabric
