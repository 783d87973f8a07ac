// The receiving half of a link, which puts frames back in order.

#include "fabric/ofi/ofi_transport.hpp"

#include <algorithm>
#include <cstring>

namespace cofab::fabric {
namespace {

using ofi::frame_header;
using ofi::post;

/// How far ahead of a missing frame a peer may be. A refused frame holds its sender back far
/// sooner, so only a broken peer gets here.
constexpr std::uint32_t reorder_window = 1024;

frame_header header_of(const post& received) noexcept {
  frame_header header;
  std::memcpy(&header, received.buffer, sizeof header);
  return header;
}

}  // namespace

bool ofi_link::on_arrival(const frame_header& header, post& received) noexcept {
  if (header.token != token_) {
    return false;
  }
  quiet_since_.reset();
  // A header that was overtaken or resent is out of date.
  if (header.expected - confirmed_ <= sent_ - confirmed_) {
    confirmed_ = header.expected;
  }
  if (header.what == frame_header::kind::receipt) [[unlikely]] {
    return false;
  }
  if (header.sequence != received_) [[unlikely]] {
    return hold_early(header.sequence, received);
  }
  deliver(received);
  for (; !early_.empty() && header_of(*early_.back()).sequence == received_; early_.pop_back()) {
    deliver(*early_.back());
    owner_.pool().give_back(*early_.back());
  }
  return false;
}

bool ofi_link::hold_early(std::uint32_t sequence, post& received) noexcept {
  const auto lead_of = [this](const post* held) { return header_of(*held).sequence - received_; };
  const std::uint32_t lead = sequence - received_;
  const auto place = std::ranges::lower_bound(early_, lead, std::greater(), lead_of);
  if (lead > reorder_window || (place != early_.end() && lead_of(*place) == lead)) {
    stop("sent a frame out of sequence");
    return false;
  }
  early_.insert(place, &received);
  return true;
}

void ofi_link::deliver(const post& received) noexcept {
  ++received_;
  if (header_of(received).what == frame_header::kind::wants_receipt) [[unlikely]] {
    send_receipt();
  }
  if (up_) [[likely]] {
    owner_.host().events.on_frame(
        peer_, bytes(received.buffer, received.length).subspan(sizeof(frame_header)));
    return;
  }
  if (dialled_) {
    transmit({}, {});
  }
  up_ = true;
  opening_watch_.reset();
  owner_.count_unsettled(-1);
  owner_.host().events.on_up(peer_, *this);
}

}  // namespace cofab::fabric
