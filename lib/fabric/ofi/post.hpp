#pragma once

#include "fabric/ofi/endpoint.hpp"

#include <memory>
#include <vector>

namespace cofab::fabric {

class ofi_link;

namespace ofi {

/// Precedes every frame. A frame with nothing after it opens the link.
struct frame_header {
  std::uint64_t token;
  /// The number by which the receiver knows the sender.
  std::uint32_t slot;
  std::uint32_t sequence;
  /// The sequence number that the sender expects next from the receiver.
  std::uint32_t expected;
  std::uint32_t unused;
};

/// An operation handed to the provider. Its address is the context of its completion.
struct post {
  enum class kind : unsigned char { receive, frame, write, read };

  fi_context2 provider_scratch;
  kind what;
  bool completed;
  /// Null once the link is gone, after which the completion is only recycled.
  ofi_link* owner;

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

  post& take(post::kind what, ofi_link* owner) {
    if (free_.empty()) {
      grow();
    }
    post& taken = *free_.back();
    free_.pop_back();
    taken.what = what;
    taken.completed = false;
    taken.owner = owner;
    taken.borrowed = {};
    return taken;
  }

  void give_back(post& done) {
    done.borrowed_registration.reset();
    free_.push_back(&done);
  }

 private:
  struct slab {
    std::array<post, 8> posts{};
    std::unique_ptr<std::byte[]> buffers;
    registration registered;
  };

  void grow() {
    auto added = std::make_unique<slab>();
    const std::size_t stride = (buffer_size_ + 63) / 64 * 64;
    const std::size_t size = stride * added->posts.size();
    added->buffers = std::make_unique_for_overwrite<std::byte[]>(size);
    added->registered = port_.register_local({added->buffers.get(), size});
    std::byte* buffer = added->buffers.get();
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
