#pragma once

#include "rma/control_block.hpp"

#include <cofab/detail/window_op.hpp>

#include <deque>
#include <unordered_set>
#include <vector>

namespace cofab::detail {

/// Competes for the lock of one target on behalf of one rank, whose requests it serves in order.
/// That rank runs it if it maps the target's memory; otherwise the target does, as its proxy.
///
/// It draws a ticket, shows it in the rank's slot, and has the lock once no slot shows an earlier
/// ticket that conflicts. So the order is fair, and a request can vanish without anybody's help.
class lock_agent {
 public:
  class client {
   public:
    virtual void on_granted(epoch_id request) noexcept = 0;
    /// `holder` had the lock when it died.
    virtual void on_denied(epoch_id request, int holder) noexcept = 0;

    /// Also starts to watch the rank.
    virtual bool is_lost(int rank) noexcept = 0;
    virtual void wake(int rank) noexcept = 0;

   protected:
    ~client() = default;
  };

  lock_agent(client& owner, control_block target, int target_rank, int rank, bool proxy) noexcept;

  [[nodiscard]] bool waiting() const noexcept { return !queue_.empty(); }

  void request(epoch_id id, lock_mode mode);

  /// Takes a lock that nobody holds or wants, without telling the client. Otherwise it may leave a
  /// ticket, and `request` must follow.
  bool take_if_free(epoch_id id, lock_mode mode) noexcept;

  /// Releases the lock or withdraws the request. An unknown id is ignored.
  void release(epoch_id id) noexcept;
  void release_all() noexcept;

  /// The rank has died. If it held the lock, the next to want it is told.
  void orphan() noexcept;

  /// Returns whether anything happened, or is about to without anybody waking us.
  bool advance() noexcept;
  void doze(bool asleep) noexcept;

  /// A rank's request, as its slot shows it.
  struct claim {
    std::uint64_t ticket;
    int rank;
    bool exclusive;
    bool held;
  };

  /// The requests for the lock of `target`, earliest first.
  [[nodiscard]] static std::vector<claim> claims_on(const control_block& target);

 private:
  struct pending {
    epoch_id id;
    lock_mode mode;
  };

  enum class turn { ours, denied, theirs, undecided };

  [[nodiscard]] bool holding() const noexcept { return first_holder_ != 0 || !joiners_.empty(); }
  turn serve(pending oldest, bool queued) noexcept;
  void draw_ticket(lock_mode mode) noexcept;
  turn compete(lock_mode mode, int& dead_holder) noexcept;
  [[nodiscard]] bool may_join(lock_mode mode) const noexcept;
  void show(std::uint64_t word) noexcept;
  void show_and_wake(std::uint64_t word) noexcept;

  client& owner_;
  control_block target_;
  int target_rank_;
  std::atomic<std::uint64_t>& slot_;
  std::uint64_t origin_bits_;
  std::uint64_t shown_ = 0;
  std::deque<pending> queue_;
  /// 0 if it has let go. It stands apart so that a lock without company allocates nothing.
  epoch_id first_holder_ = 0;
  std::unordered_set<epoch_id> joiners_;
};

}  // namespace cofab::detail
