#pragma once

#include "fabric/ofi/endpoint.hpp"

#include <unistd.h>

#include <memory>
#include <vector>

namespace cofab::fabric {

class ofi_link;

namespace ofi {

/// Precedes every frame. A frame with nothing after it opens the link.
struct frame_header {
  enum class kind : std::uint32_t {
    frame,
    /// A frame that the receiver answers with a receipt, once it has delivered it.
    wants_receipt,
    /// Not a frame, and outside the sequence: it only carries `expected`.
    receipt,
  };

  std::uint64_t token;
  /// The number by which the receiver knows the sender.
  std::uint32_t slot;
  std::uint32_t sequence;
  /// The sequence number that the sender expects next from the receiver.
  std::uint32_t expected;
  kind what;
};

/// An operation handed to the provider. Its address is the context of its completion.
struct post {
  enum class kind : unsigned char { receive, frame, receipt, write, read };
  enum class stage : unsigned char { unsent, refused, with_provider, completed, lost };

  fi_context2 provider_scratch;
  kind what;
  stage now;
  /// It has met a receiver that was not ready.
  bool hindered;
  /// Null once the link is gone, after which the completion is only recycled.
  ofi_link* owner;

  /// Where a receive is posted. Null once that endpoint has closed.
  fid_ep* receiver;

  /// A registered buffer with room for a header and a frame.
  std::byte* buffer;
  void* descriptor;
  std::size_t length;

  /// The caller's memory, sent behind the buffer, or written to or read from `target`.
  bytes borrowed;
  registration borrowed_registration;
  remote_region target;
  /// Whom to tell: `on_accessed` if there is a token, else `on_written`.
  void* token;
  transfer_id transfer;
  /// What is left of a transfer that is too large for one operation.
  bytes rest;
};

/// Posts live until the endpoint has closed, so a late completion never finds freed memory.
class post_pool {
 public:
  post_pool(endpoint& port, std::size_t buffer_size) : port_(port), buffer_size_(buffer_size) {}

  [[nodiscard]] std::size_t buffer_size() const noexcept { return buffer_size_; }

  /// Throws if more memory is needed and cannot be registered.
  post& take(post::kind what, ofi_link* owner) {
    if (free_.empty()) {
      grow();
    }
    post& taken = *free_.back();
    free_.pop_back();
    taken.what = what;
    taken.now = post::stage::unsent;
    taken.hindered = false;
    taken.owner = owner;
    taken.borrowed = {};
    return taken;
  }

  void give_back(post& done) {
    done.borrowed_registration.reset();
    free_.push_back(&done);
  }

  void orphan_receives_of(const fid_ep* closed) noexcept {
    for (const auto& each : slabs_) {
      for (post& member : each->posts) {
        member.receiver = member.receiver == closed ? nullptr : member.receiver;
      }
    }
  }

  /// For a provider that will not close its endpoint before this.
  void close_registrations() noexcept {
    for (const auto& each : slabs_) {
      each->registered.reset();
      for (post& member : each->posts) {
        member.borrowed_registration.reset();
      }
    }
  }

 private:
  struct slab {
    std::vector<post> posts;
    std::unique_ptr<std::byte[]> buffers;
    registration registered;
  };

  void grow() {
    auto added = std::make_unique<slab>();
    added->posts.resize(port_.registers_locally() ? 64 : 8);
    const std::size_t stride = (buffer_size_ + 63) / 64 * 64;
    // Whole pages, since a forked child may lack every page that a registration touches.
    const auto page = static_cast<std::size_t>(getpagesize());
    const std::size_t size = (stride * added->posts.size() + page - 1) / page * page;
    added->buffers = std::make_unique_for_overwrite<std::byte[]>(size + page);
    std::byte* buffer = added->buffers.get();
    buffer += page - reinterpret_cast<std::uintptr_t>(buffer) % page;
    if (port_.registers_locally()) {
      added->registered = port_.register_memory({buffer, size}, FI_SEND | FI_RECV);
    }
    for (post& each : added->posts) {
      each.buffer = std::exchange(buffer, buffer + stride);
      each.descriptor = descriptor_of(added->registered);
      free_.push_back(&each);
    }
    slabs_.push_back(std::move(added));
  }

  endpoint& port_;
  std::size_t buffer_size_;
  std::vector<std::unique_ptr<slab>> slabs_;
  std::vector<post*> free_;
};

}  // namespace ofi
}  // namespace cofab::fabric
