#pragma once

#include "core/engine/peer.hpp"
#include "rma/lock_agent.hpp"
#include "rma/pieces.hpp"
#include "rma/records.hpp"
#include "rma/window_memory.hpp"
#include "sched/look_timer.hpp"

#include <set>

namespace cofab::detail {

class window_state;

/// Why something failed, and because of whom.
struct mishap {
  errc code;
  int culprit;
  /// Completes "rank N ...". It lives as long as the runtime.
  const char* reason;
};

/// All that passes between this rank and one member of a window. The epochs above it do not know
/// whether it *maps* that member's memory, and uses loads and stores, or sends records.
///
/// Requests take effect in order. One that cannot yet, for lack of a post or of room, waits in a
/// queue and holds up those behind it. Answers have a queue of their own.
class route final : lock_agent::client {
 public:
  enum class verdict { pending, accepted, refused };

  route(window_state& window, int rank);

  /// From now on it uses `theirs` directly.
  void map(std::shared_ptr<window_memory> theirs);

  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] bool mapped() const noexcept { return memory_ != nullptr; }
  [[nodiscard]] peer& other() const noexcept { return peer_; }

  /// Set once the member has died, left, or destroyed the window.
  [[nodiscard]] const std::optional<mishap>& lost() const noexcept { return lost_; }

  // route.cpp: what both roles share.

  /// Whether `advance` may have work.
  [[nodiscard]] bool busy() const noexcept {
    return !requests_.empty() || !answers_.empty() || (agent_ && agent_->waiting());
  }

  bool advance() noexcept;
  void doze(bool asleep) noexcept;
  bool on_record(record_header header, bytes payload);
  /// The member sends nothing more, but its link may stay up for a while.
  void on_leaving() noexcept;
  void on_down() noexcept;
  [[nodiscard]] bool is_down() const noexcept { return peer_.gone && peer_.out.link() == nullptr; }

  /// Fails what waits, tells the member, and never touches the window's elements again.
  void revoke(bool announce) noexcept;

  /// After `revoke`: whether nothing can still reach the memory of either side.
  [[nodiscard]] bool at_rest(bool exposed) const noexcept {
    return transfers_ == 0 && (!exposed || mapped() || peer_quiet_ || is_down());
  }

  // route_as_target.cpp

  void post() noexcept;
  void withdraw() noexcept;
  /// How the member's access epoch has ended, for the last post.
  verdict access_verdict() noexcept;
  [[nodiscard]] bool discarded_from(std::uint64_t epoch) const noexcept {
    return discarded_.contains(epoch);
  }

  // route_as_origin.cpp and route_access.cpp

  void start() noexcept { ++accesses_; }
  void complete() noexcept { push({request::completion, accesses_}); }
  void abandon() noexcept;
  /// How the last `complete` has ended.
  verdict complete_verdict() noexcept;

  /// Why the last `complete`, or the access that the last post allowed, was refused.
  [[nodiscard]] mishap refusal_of_complete() const noexcept;
  [[nodiscard]] mishap refusal_of_access() const noexcept;

  /// `awaits_post` says that it belongs to the last `start`, and `sole` that this rank has the
  /// exclusive lock.
  void submit(access_op& op, bool awaits_post, bool sole) noexcept;
  void cancel(access_op& op) noexcept;
  void on_transferred(access_op& op) noexcept;

  /// The member's elements, if an operation could be done on them now.
  [[nodiscard]] std::byte* open_memory(bool awaits_post) const noexcept;

  /// Returns true if the lock was free. Otherwise the window is told the outcome.
  bool lock(epoch_id id, lock_mode mode) noexcept {
    if (is_direct() && agent().take_if_free(id, mode)) {
      return true;
    }
    push({mode == lock_mode::shared ? request::lock_shared : request::lock_exclusive, id});
    return false;
  }

  void unlock(epoch_id id) noexcept {
    is_direct() && transfers_ == 0 ? agent().release(id) : push({request::release, id});
  }

  /// Finishes the requests so far. With `confirm`, they are also visible at the member. Tickets
  /// rise across the window.
  void flush(std::uint64_t ticket, bool confirm) noexcept;
  verdict flush_verdict(std::uint64_t ticket) noexcept;

  /// Whether a flush would find nothing to do, and nothing to report.
  [[nodiscard]] bool settled() const noexcept;

  // describing.cpp

  /// Whether the member has posted for the last `start`, and completed for the last `post`.
  [[nodiscard]] bool has_posted() const noexcept { return has_heard(signal::posted, accesses_); }
  [[nodiscard]] bool has_completed() const noexcept {
    return has_heard(signal::completed, exposures_);
  }

  /// Whether a flush with this ticket still needs something of the member.
  [[nodiscard]] bool holds_up(std::uint64_t ticket) const noexcept {
    return (flush_done_ < ticket && flush_asked_ >= ticket) || debt_;
  }

  /// The member's control block, if it is mapped.
  [[nodiscard]] control_block control() const noexcept { return memory_->control(); }

  /// The puts, gets and atomics that are under way.
  [[nodiscard]] std::set<const access_op*> accesses() const;

  /// The access epoch that it is a target of, and the lists of the window that it is on.
  epoch_id access_epoch = 0;
  bool listed_busy = false;
  bool listed_unsettled = false;

 private:
  struct request {
    enum kind : std::uint8_t {
      nothing,
      access,
      sole_access,
      completion,
      give_up,
      lock_shared,
      lock_exclusive,
      release,
      finish,
      confirm,
    };

    kind what;
    /// An epoch's number (0 if no post is needed), a lock request, or a ticket.
    std::uint64_t number;
    access_op* op = nullptr;
  };

  /// A `get` or `fetch` that the member has yet to answer.
  struct question {
    std::span<std::byte> missing;
    /// Null for a confirmation, which may have a ticket.
    access_op* op;
    std::uint64_t ticket;
    std::uint64_t writes_before;
  };

  struct answer {
    window_record what;
    std::uint64_t tag = 0;
    /// Elements that are read as they are sent, or else the first `size` bytes of `value`.
    const std::byte* source = nullptr;
    std::size_t size = 0;
    std::uint64_t value = 0;
  };

  // route.cpp
  [[nodiscard]] bool has_heard(signal which, std::uint64_t epoch) const noexcept {
    return theirs_.word(which, epoch).load(std::memory_order_acquire) >= epoch;
  }
  /// The same for a signal that we wait for, and that the member may be giving as we gave ours.
  [[nodiscard]] bool look_for(signal which, std::uint64_t epoch) const noexcept {
    look_timer& timer = timer_for(which);
    timer.before_look();
    const bool heard = has_heard(which, epoch);
    if (heard) {
      timer.on_found();
    }
    return heard;
  }
  look_timer& timer_for(signal which) const noexcept {
    return timers_[static_cast<std::size_t>(which) / 2];
  }
  void note(signal which, std::uint64_t number) noexcept;
  void store_signal(signal which, std::uint64_t number) noexcept;
  void tell(window_record what) noexcept;
  bool emit(window_record what, std::uint64_t tag, bytes payload = {}) noexcept;
  void note_debt() noexcept;
  bool has_no_debt() noexcept;
  void lose(mishap why) noexcept;
  void fall_quiet() noexcept;
  lock_agent& agent();
  void on_granted(epoch_id id) noexcept override;
  void on_denied(epoch_id id, int holder) noexcept override;
  bool is_lost(int rank) noexcept override;
  void wake(int rank) noexcept override;

  // route_as_origin.cpp
  [[nodiscard]] verdict permission(std::uint64_t epoch) const noexcept;
  /// Whether a request would take effect at once, in the member's memory.
  [[nodiscard]] bool is_direct() const noexcept { return mapped() && !lost_ && requests_.empty(); }
  void push(const request& next) noexcept;
  bool work() noexcept;
  bool perform(const request& next) noexcept;
  bool perform_complete(std::uint64_t epoch) noexcept;
  bool perform_flush(const request& next) noexcept;
  void fail_requests(const mishap& why) noexcept;
  [[nodiscard]] bool drained() const noexcept { return transfers_ == 0 && questions_.empty(); }
  [[nodiscard]] mishap exposure_aborted() const noexcept {
    return {errc::epoch_aborted, rank_, "has aborted its exposure epoch"};
  }

  // route_access.cpp
  bool perform_access(const request& next) noexcept;
  void access_directly(access_op& op, bool sole) noexcept;
  void move_data(access_op& op, bool contended) const noexcept;
  [[nodiscard]] bool fits_early_budget(const access_op& op) const noexcept;
  bool begin_epoch(std::uint64_t epoch) noexcept;
  bool issue(access_op& op) noexcept;
  std::size_t issue_piece(access_op& op, const pieces& next) noexcept;
  bool ask(window_record what, std::uint64_t tag, bytes payload, const question& asked) noexcept;
  bool ask_for_confirmation(std::uint64_t ticket) noexcept;
  bool on_reply(bytes payload, bool refused) noexcept;
  void begin_transfer(access_op& op) noexcept;
  void let_go(access_op& op) noexcept;
  void fail(access_op& op, const mishap& why) noexcept;

  // route_as_target.cpp
  bool on_request(record_header header, bytes payload);
  bool apply(record_header header, bytes payload);
  bool apply_access(window_record what, std::uint64_t tag, bytes payload);
  void send(answer next) noexcept;
  bool send_answers() noexcept;
  bool try_to_send(answer& next) noexcept;

  window_state& window_;
  peer& peer_;
  int rank_;
  std::uint32_t their_context_;
  /// Null unless it is mapped.
  std::shared_ptr<window_memory> memory_;
  signals* ours_ = nullptr;
  signals& theirs_;
  mutable std::array<look_timer, 2> timers_{look_timer::for_crossing(), look_timer::for_crossing()};
  /// Ours for their lock if it is mapped, else theirs for our lock.
  std::optional<lock_agent> agent_;
  std::optional<mishap> lost_;
  /// The frame that must leave before the member can do without us.
  std::optional<std::uint32_t> debt_;
  std::uint64_t records_sent_ = 0;
  bool peer_revoked_ = false;
  bool peer_quiet_ = false;
  bool owes_quiet_ = false;

  // As an origin.
  std::deque<request> requests_;
  std::uint64_t requests_done_ = 0;
  std::deque<question> questions_;
  /// The operations that a provider or another worker is moving data for.
  list<access_op> transferring_;
  std::size_t transfers_ = 0;
  std::uint64_t accesses_ = 0;
  std::uint64_t last_begun_ = 0;
  std::uint64_t last_complete_sent_ = 0;
  std::uint64_t last_accepted_ = 0;
  std::uint64_t last_refused_ = 0;
  std::size_t sent_in_epoch_ = 0;
  std::uint64_t writes_ = 0;
  std::uint64_t writes_confirmed_ = 0;
  std::uint64_t flush_asked_ = 0;
  std::uint64_t flush_done_ = 0;
  /// Once writes are lost: the last ticket whose flush is told so, or 0 until the first is.
  std::optional<std::uint64_t> loss_told_until_;

  // As a target.
  std::deque<answer> answers_;
  std::size_t replies_queued_ = 0;
  std::uint64_t exposures_ = 0;
  std::uint64_t last_post_sent_ = 0;
  std::uint64_t last_withdrawn_ = 0;
  /// The access epoch that the member's records belong to, or 0.
  std::uint64_t their_epoch_ = 0;
  /// Those of them that came before our post.
  std::vector<std::byte> early_;
  /// The epochs whose puts came after we had withdrawn.
  std::set<std::uint64_t> discarded_;
};

}  // namespace cofab::detail
