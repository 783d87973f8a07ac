// What a route does for the member's accesses to this rank.

#include "rma/atomics.hpp"
#include "rma/window_service.hpp"

namespace cofab::detail {
namespace {

/// A member that keeps up must not hold us for the whole of a huge reply.
constexpr int parts_per_call = 64;

}  // namespace

void route::post() noexcept {
  ++exposures_;
  if (mapped()) {
    store_signal(signal::posted, last_post_sent_ = exposures_);
    return;
  }
  send({window_record::posted, exposures_});
  if (their_epoch_ == exposures_ && !early_.empty()) {
    const auto apply_next = [this](record_header header, bytes payload) {
      return apply(header, payload);
    };
    if (!for_each_record(early_, apply_next)) {
      window_.service().drop(peer_);
    }
    early_.clear();
  }
}

void route::withdraw() noexcept {
  if (has_heard(signal::completed, exposures_)) {
    return;
  }
  last_withdrawn_ = exposures_;
  if (mapped()) {
    store_signal(signal::withdrawn, exposures_);
  } else {
    send({window_record::withdrawn, exposures_});
  }
}

route::verdict route::access_verdict() noexcept {
  const bool completed = look_for(signal::completed, exposures_);
  // It is asked again, since the member may complete one epoch and abandon the next.
  const bool abandoned = !completed && has_heard(signal::abandoned, exposures_);
  if (completed || (abandoned && has_heard(signal::completed, exposures_))) {
    // The member's `complete` may still be waiting for our post.
    return lost_ || (last_post_sent_ == exposures_ && has_no_debt()) ? verdict::accepted
                                                                     : verdict::pending;
  }
  return abandoned || lost_ ? verdict::refused : verdict::pending;
}

mishap route::refusal_of_access() const noexcept {
  return lost_ && !has_heard(signal::abandoned, exposures_)
             ? *lost_
             : mishap{errc::epoch_aborted, rank_, "has aborted its access epoch"};
}

bool route::on_request(record_header header, bytes payload) {
  using enum window_record;
  const auto what = static_cast<window_record>(header.kind());
  if (what == abandoned) {
    note(signal::abandoned, header.tag);
    their_epoch_ = 0;
    early_.clear();
    return true;
  }
  if (their_epoch_ <= exposures_) {
    return apply(header, payload);
  }
  if (what != put && what != accumulate && what != completed) {
    return false;
  }
  const bytes head = fabric::bytes_of(header);
  early_.insert(early_.end(), head.begin(), head.end());
  early_.insert(early_.end(), payload.begin(), payload.end());
  return early_.size() <= early_budget + sizeof header;
}

bool route::apply(record_header header, bytes payload) {
  using enum window_record;
  switch (const auto what = static_cast<window_record>(header.kind())) {
    case begin:
      their_epoch_ = header.tag;
      return true;
    case completed:
      note(signal::completed, std::exchange(their_epoch_, 0));
      return true;
    case lock_shared:
    case lock_exclusive:
      agent().request(header.tag, what == lock_shared ? lock_mode::shared : lock_mode::exclusive);
      window_.attend_to(*this);
      return true;
    case unlock:
      agent().release(header.tag);
      return true;
    case put:
    case accumulate:
    case get:
    case fetch:
      return apply_access(what, header.tag, payload);
    default:
      return false;
  }
}

bool route::apply_access(window_record what, std::uint64_t tag, bytes payload) {
  using enum window_record;
  const window_element element = window_.element();
  atomic_operands value{};
  const bool asks = what == get || what == fetch;
  if (asks) {
    if (payload.size() != (what == get ? 8 : 16) || replies_queued_ >= most_unanswered) {
      return false;
    }
    std::memcpy(value.data(), payload.data(), payload.size());
  }
  const std::size_t offset = tag & offset_mask;
  const std::size_t size = what == get     ? read_from<std::uint64_t>(value)
                           : what == fetch ? element.size
                                           : payload.size();
  const std::span<std::byte> memory = window_.memory().elements();
  const bool atomic = what == accumulate || what == fetch;
  if (offset > memory.size() || size > memory.size() - offset ||
      (atomic && (offset % element.size != 0 || size % element.size != 0))) {
    return false;
  }
  std::byte* const place = memory.data() + offset;
  const auto code = static_cast<std::uint8_t>(tag >> code_shift);

  if (their_epoch_ != 0 && their_epoch_ <= last_withdrawn_) {
    if (asks) {
      send({refusal});
    } else {
      discarded_.insert(their_epoch_);
    }
  } else if (what == put) {
    fabric::copy_bytes(place, payload);
  } else if (what == accumulate) {
    return accumulate_into(element, code, place, payload, window_.memory().shared());
  } else if (what == get) {
    send({reply, 0, place, size});
  } else if (fetch_from(element, code, place, value)) {
    send({reply, 0, nullptr, size, read_from<std::uint64_t>(value)});
  } else {
    return false;
  }
  return true;
}

void route::send(answer next) noexcept {
  if (lost_ || (answers_.empty() && try_to_send(next))) {
    return;
  }
  answers_.push_back(next);
  replies_queued_ += next.what == window_record::reply || next.what == window_record::refusal;
  window_.attend_to(*this);
}

bool route::send_answers() noexcept {
  bool any = false;
  for (; !answers_.empty() && try_to_send(answers_.front()); answers_.pop_front()) {
    const window_record what = answers_.front().what;
    replies_queued_ -= what == window_record::reply || what == window_record::refusal;
    any = true;
  }
  return any;
}

/// Returns true once all of it is in the outbox.
bool route::try_to_send(answer& next) noexcept {
  if (next.source == nullptr) {
    if (!emit(next.what, next.tag, fabric::bytes_of(next.value).first(next.size))) {
      return false;
    }
    if (next.what == window_record::posted) {
      last_post_sent_ = next.tag;
      note_debt();
    }
    return true;
  }
  // The link must copy each part: the window may be destroyed before a borrowed one has left.
  const fabric::link_limits& limits = peer_.out.link()->limits;
  const std::size_t largest = std::min(limits.frame - sizeof(record_header), limits.borrowed - 1);
  for (int parts = 0; parts < parts_per_call; ++parts) {
    const std::size_t part = std::min(next.size, largest);
    if (!emit(next.what, 0, {next.source, part})) {
      break;
    }
    next.source += part;
    next.size -= part;
    if (next.size == 0) {
      return true;
    }
  }
  return false;
}

}  // namespace cofab::detail
