#pragma once

#include "core/engine/records.hpp"
#include "fabric/copy.hpp"

#include <memory>

namespace cofab::detail {

using fabric::bytes;

/// Packs records into frames for one link. Small ones gather in a frame whose room on the link is
/// already certain, so a record that was accepted never waits for the peer.
class outbox {
 public:
  void open(fabric::link& link) {
    link_ = &link;
    frame_ = std::make_unique_for_overwrite<std::byte[]>(link.limits.batch);
    cursor_ = end_ = frame_.get();
  }

  void close() noexcept { *this = {}; }

  /// Null unless the peer is connected.
  [[nodiscard]] fabric::link* link() const noexcept { return link_; }

  [[nodiscard]] bool gathering() const noexcept { return end_ != frame_.get(); }

  /// The frame count at which all that was accepted has left.
  [[nodiscard]] std::uint32_t mark() const noexcept {
    return link_->frames_sent() + (gathering() ? 1 : 0);
  }

  /// Adds a record to the frame being gathered, if there is one and it fits.
  template <class Head>
  bool gather(const Head& head, bytes body) noexcept {
    std::byte* const start = cursor_;
    if (sizeof head + body.size() > static_cast<std::size_t>(end_ - start)) {
      return false;
    }
    cursor_ = start + sizeof head + body.size();
    std::memcpy(start, &head, sizeof head);
    fabric::copy_bytes(start + sizeof head, body);
    return true;
  }

  /// Accepts a record, or returns false for lack of room. `body` is borrowed until it has left.
  template <class Head>
  bool add(const Head& head, bytes body = {}) noexcept {
    if (gather(head, body)) {
      return true;
    }
    flush();
    if (sizeof head + body.size() > link_->limits.batch / 2) {
      return link_->transmit(fabric::bytes_of(head), body);
    }
    if (!link_->has_room(link_->limits.batch, 1)) {
      return false;
    }
    end_ += link_->limits.batch;
    return gather(head, body);
  }

  void flush() noexcept {
    if (gathering()) {
      // Only a link that has broken refuses it, and then the count that `mark` gave never comes.
      link_->transmit({frame_.get(), cursor_}, {});
      cursor_ = end_ = frame_.get();
    }
  }

 private:
  fabric::link* link_ = nullptr;
  std::byte* cursor_ = nullptr;
  std::byte* end_ = nullptr;
  std::unique_ptr<std::byte[]> frame_;
};

}  // namespace cofab::detail
