#include "core/engine/engine.hpp"

#include "core/engine/extension.hpp"

#include <algorithm>

namespace cofab::detail {
namespace {

/// Shares out the unexpected payload that a rank is willing to hold.
std::size_t credit_window(std::size_t job_size) {
  return std::clamp<std::size_t>((std::size_t{16} << 20) / job_size, 160 << 10, 1 << 20);
}

}  // namespace

engine::engine(fabric::network& network)
    : driver(network.virtual_clock()),
      network_(network),
      peers_(network.size()),
      window_(credit_window(network.size())),
      open_runs_(network.size()) {
  quick_.sending = open_runs_.data();
  if (const auto& deadline = network.settings().rnr.deadline) {
    deadline_ = to_duration(*deadline);
  }
  network_.attach(*this);
}

void engine::on_accessed(void* token) noexcept { extension_->on_accessed(token); }

void engine::on_shared(peer_id id, std::uint32_t label, const fabric::unique_fd& memory) noexcept {
  if (extension_) {
    extension_->on_shared(peer_at(id), label, memory);
  }
}

bool engine::start_among_workers(message_op& op, worker& here, bool hurried) noexcept {
  const visit inside(*this, here, [&](gate& door) {
    return (!hurried && door.try_enter_soon()) || door.enter_or_hand_over(&op);
  });
  return inside && begin_any(op);
}

bool engine::begin_any(message_op& op) noexcept {
  return tracer_ != nullptr ? begin_in_trace(op) : begin_by_kind(op);
}

bool engine::begin_by_kind(message_op& op) noexcept {
  if (op.what == message_op::kind::extended) {
    stamp(op, *here_);
    return extension_->begin(op);
  }
  if (op.what == message_op::kind::flush) {
    return begin(static_cast<flush_op&>(op), *here_);
  }
  return op.what >= message_op::kind::recv ? begin_receive(static_cast<recv_state&>(op))
                                           : begin_send(static_cast<send_state&>(op));
}

void engine::step_out() noexcept {
  gate_.leave(
      [this](message_op& op) {
        // One that finishes at once has had its end traced.
        if (begin_any(op)) {
          report_completion(op);
        }
      },
      [this] { serve_peers(); });
}

std::uint32_t engine::new_context() {
  const std::uint64_t context = last_context_ += 4;
  if (context >= match_key::any_tag_bit) {
    throw_error(errc::limit_exceeded, "this process has made 2^29 communicators and windows");
  }
  return static_cast<std::uint32_t>(context);
}

std::string engine::describe_link(peer_id to, worker& here) {
  const visit inside(*this, here);
  const fabric::link* link = peers_[to] ? peers_[to]->out.link() : nullptr;
  return link != nullptr ? link->description() : std::string();
}

void engine::flush(worker& here) noexcept {
  if (const visit inside{*this, here,
                         [](gate& door) { return door.enter_or_hand_over(nullptr); }}) {
    quick_.misses_allowed = 0;
    serve_peers();
  }
}

bool engine::poll(worker& here, bool waiting) noexcept {
  if (here.threaded()) [[unlikely]] {
    return poll_among_workers(here, waiting);
  }
  here_ = &here;
  return poll_inside(waiting);
}

[[gnu::noinline]] bool engine::poll_among_workers(worker& here, bool waiting) noexcept {
  const visit inside(*this, here, std::mem_fn(&gate::try_enter), visit::polling);
  return inside && poll_inside(waiting);
}

inline bool engine::poll_inside(bool waiting) noexcept {
  const bool news = network_.poll(waiting);
  return (has_follow_up_ && follow_up()) || news;
}

/// Transmits and polls in the middle of a turn.
void engine::catch_up() noexcept {
  serve_peers();
  poll_inside(false);
}

bool engine::check_events(worker& here) noexcept {
  const visit inside(*this, here, std::mem_fn(&gate::try_enter), visit::polling);
  if (!inside) {
    return false;
  }
  read_clock();
  bool news = network_.check_events();
  news |= next_expiry_ != duration::max() && expire_sends();
  news |= !last_chances_.empty() && end_last_chances();
  return serve_peers() || news;
}

duration engine::arm(worker& here, duration idle) noexcept {
  const visit inside(*this, here, visit::polling);
  read_clock();
  if (watcher_) {
    watcher_->on_idle();
  }
  duration limit = network_.arm(idle);
  const duration due =
      std::min(next_expiry_, last_chances_.empty() ? duration::max() : last_chances_.front().end);
  if (due != duration::max()) {
    limit = std::clamp(due - now(), duration::zero(), limit);
  }
  if (extension_busy_) {
    extension_->doze(true);
  }
  // Room that a peer made before we armed will not wake us.
  return follow_up() ? duration::zero() : limit;
}

void engine::disarm(worker& here) noexcept {
  const visit inside(*this, here, visit::polling);
  network_.disarm();
  if (extension_busy_) {
    extension_->doze(false);
  }
}

bool engine::follow_up() noexcept {
  bool progressed = recheck_collectives_;
  if (recheck_collectives_) [[unlikely]] {
    fail_abandoned_operations();
  }
  progressed |= extension_busy_ && !leaving_ && extension_->advance();
  progressed |= !to_serve_.empty() && serve_peers();
  if (!copies_.empty()) {
    copy_next_piece();
    serve_peers();
    progressed = true;
  } else if (recheck_wildcards_) {
    // Not while messages are moving: one that we sent to ourselves may be about to match.
    if (!progressed) {
      fail_hopeless_wildcards();
    }
    progressed = true;
  }
  progressed |= !flushes_.empty() && advance_flushes();
  has_follow_up_ = !to_serve_.empty() || !flushes_.empty() || !copies_.empty() ||
                   recheck_wildcards_ || recheck_collectives_ || extension_busy_;
  return progressed;
}

bool engine::serve_peers() noexcept {
  bool progressed = false;
  std::erase_if(to_serve_, [&](peer* other) {
    const bool reachable = other->out.link() != nullptr && !leaving_;
    progressed |= reachable && serve(*other);
    other->needs_service = reachable && (other->has_output() || !other->departing.empty() ||
                                         !other->awaiting_room.empty());
    return !other->needs_service;
  });
  return progressed;
}

}  // namespace cofab::detail
