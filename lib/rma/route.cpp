#include "rma/route.hpp"

#include "rma/window_service.hpp"

namespace cofab::detail {

route::route(window_state& window, int rank)
    : window_(window),
      peer_(window.service().contact(window.member_at(rank).peer)),
      rank_(rank),
      their_context_(window.member_at(rank).context),
      theirs_(window.memory().control().signals_from(static_cast<std::size_t>(rank))) {}

void route::map(std::shared_ptr<window_memory> theirs) {
  memory_ = std::move(theirs);
  ours_ = &memory_->control().signals_from(static_cast<std::size_t>(window_.rank()));
}

bool route::advance() noexcept {
  const std::uint64_t before = records_sent_;
  bool news = send_answers();
  news |= work();
  news |= agent_ && agent_->advance();
  return news || records_sent_ != before;
}

void route::doze(bool asleep) noexcept {
  if (agent_) {
    agent_->doze(asleep);
  }
}

void route::note(signal which, std::uint64_t number) noexcept {
  theirs_.word(which, number).store(number, std::memory_order_relaxed);
}

void route::store_signal(signal which, std::uint64_t number) noexcept {
  ours_->word(which, number).store(number, std::memory_order_release);
  // Pairs with the fence before a process sleeps.
  full_fence();
  prefetch_for_writing(&ours_->word(which, number + 1));
  timer_for(which).start();
  std::atomic<bool>& asleep = memory_->control().asleep();
  // A withdrawal must also end the member's shortcuts.
  if (which == signal::withdrawn ||
      (asleep.load(std::memory_order_relaxed) && asleep.exchange(false))) [[unlikely]] {
    wake(rank_);
  }
}

void route::tell(window_record what) noexcept {
  window_.service().tell(peer_, what, their_context_, window_.context());
}

bool route::emit(window_record what, std::uint64_t tag, bytes payload) noexcept {
  const auto header =
      record_header::make(static_cast<record_kind>(what), payload.size(), their_context_, tag);
  if (!window_.service().send(peer_, header, payload)) {
    return false;
  }
  ++records_sent_;
  return true;
}

void route::note_debt() noexcept { debt_ = peer_.out.mark(); }

bool route::has_no_debt() noexcept {
  if (debt_ && (peer_.gone || peer_.out.link()->have_left(*debt_) ||
                peer_.out.link()->have_left(peer_.out.mark()))) {
    debt_.reset();
  }
  return !debt_;
}

bool route::on_record(record_header header, bytes payload) {
  using enum window_record;
  const auto what = static_cast<window_record>(header.kind());
  if (what == nudge) {
    window_.service().forget_shortcuts();
    return true;
  }
  if (what == revoked) {
    peer_revoked_ = true;
    lose({errc::epoch_aborted, rank_, "has destroyed its window"});
    fall_quiet();
    return true;
  }
  if (what == quiet) {
    peer_quiet_ = true;
    if (!mapped() && agent_) {
      agent_->release_all();
    }
    window_.attend();
    return true;
  }
  if (mapped() || lost_) {
    return lost_.has_value();
  }
  switch (what) {
    case posted:
    case withdrawn:
      note(what == posted ? signal::posted : signal::withdrawn, header.tag);
      // At once, since a later exposure's signals would hide what became of this one.
      work();
      return true;
    case reply:
    case refusal:
      return on_reply(payload, what == refusal);
    case granted:
      window_.on_granted(header.tag, *this);
      return true;
    case denied: {
      const auto holder = payload.size() == 8 ? read_from<std::uint64_t>(payload) : ~0UL;
      if (holder >= window_.size()) {
        return false;
      }
      window_.on_denied(header.tag, *this, static_cast<int>(holder));
      return true;
    }
    default:
      return on_request(header, payload);
  }
}

void route::on_leaving() noexcept {
  lose({peer_.gone->code, rank_, peer_.gone->reason.c_str()});
  if (mapped()) {
    fall_quiet();
  } else if (agent_) {
    peer_revoked_ ? agent_->release_all() : agent_->orphan();
  }
}

void route::on_down() noexcept {
  on_leaving();
  if (mapped()) {
    return;
  }
  // The transport has let go of them.
  while (!transferring_.empty()) {
    access_op& op = transferring_.pop_front();
    op.progress.holds -= op.progress.transfers - 1;
    transfers_ -= op.progress.transfers;
    fail(op, *lost_);
  }
  window_.attend();
}

void route::lose(mishap why) noexcept {
  if (lost_) {
    return;
  }
  if (!settled()) {
    loss_told_until_ = 0;
  }
  lost_ = why;
  fail_requests(why);
  answers_.clear();
  early_ = {};
  window_.on_lost(*this);
}

void route::revoke(bool announce) noexcept {
  lose({errc::epoch_aborted, window_.rank(), "has closed or destroyed its window"});
  if (!mapped() && agent_) {
    agent_->release_all();
  }
  if (announce && rank_ != window_.rank()) {
    tell(window_record::revoked);
  }
  if (announce || mapped()) {
    fall_quiet();
  }
}

/// Gives up our locks and says so, as soon as our transfers have ended.
void route::fall_quiet() noexcept {
  owes_quiet_ = transfers_ != 0;
  if (owes_quiet_) {
    return;
  }
  if (!mapped()) {
    tell(window_record::quiet);
  } else if (agent_) {
    agent_->release_all();
  }
}

lock_agent& route::agent() {
  if (!agent_) [[unlikely]] {
    lock_agent::client& self = *this;
    if (mapped()) {
      agent_.emplace(self, memory_->control(), rank_, window_.rank(), false);
    } else {
      agent_.emplace(self, window_.memory().control(), window_.rank(), rank_, true);
    }
  }
  return *agent_;
}

void route::on_granted(epoch_id id) noexcept {
  mapped() ? window_.on_granted(id, *this) : send({window_record::granted, id});
}

void route::on_denied(epoch_id id, int holder) noexcept {
  if (mapped()) {
    window_.on_denied(id, *this, holder);
  } else {
    send({window_record::denied, id, nullptr, 8, static_cast<std::uint64_t>(holder)});
  }
}

bool route::is_lost(int rank) noexcept { return window_.route_to(rank).other().gone.has_value(); }

void route::wake(int rank) noexcept {
  if (rank != window_.rank()) {
    window_.route_to(rank).tell(window_record::nudge);
  } else {
    window_.service().forget_shortcuts();
  }
}

}  // namespace cofab::detail
