#pragma once

#include "core/engine/extension.hpp"
#include "rma/epoch_table.hpp"
#include "rma/route.hpp"

namespace cofab::detail {

class window_service;

/// What each rank tells the others when a window is made.
struct window_card {
  std::uint64_t count = 0;
  window_element element{};
  fabric::remote_region region{};
  std::uint32_t context = 0;
  /// Whether `region` is valid.
  std::uint32_t exposed = 0;
  /// Unless it is 0, the ranks with this `memory_domain` can map the memory.
  std::uint64_t domain = 0;
};

/// A window inside the engine: its epochs, and a route to each member that it has dealt with.
class window_state {
 public:
  window_state(window_service& service, std::shared_ptr<window_memory> memory, std::size_t ranks,
               window_card ours);

  // window_state.cpp: its life, and its routes.

  [[nodiscard]] const window_card& card() const noexcept { return card_; }
  void introduce(std::shared_ptr<comm_state> channel, std::vector<window_card> cards);

  /// Whether both this rank and `rank` should map the other's memory.
  [[nodiscard]] bool shares_with(int rank) const noexcept;
  /// Returns false if it must be tried again.
  bool share(int rank, const fabric::unique_fd& memory);
  void on_shared(peer_id from, const fabric::unique_fd& memory) noexcept;
  /// Throws if the memory of a member will never be mapped.
  bool has_mapped_all();

  /// Ends it. With `announce`, the members are told, since they may not have finished with it.
  void revoke(bool announce) noexcept;
  [[nodiscard]] bool revoked() const noexcept { return revoked_; }
  [[nodiscard]] bool can_be_freed() const noexcept;

  [[nodiscard]] bool busy() const noexcept { return !busy_routes_.empty() || !waiting_.empty(); }
  bool advance() noexcept;
  void doze(bool asleep) noexcept;
  bool on_record(peer& from, record_header header, bytes payload);
  void on_leaving(peer& leaver) noexcept;
  void on_down(peer& lost) noexcept;
  [[nodiscard]] const abandonment* obstacle(peer_id sender) noexcept;

  /// -1 if the peer is no member, or the members are not known yet.
  [[nodiscard]] int rank_of(const peer& other) const noexcept {
    return channel_ ? channel_->rank_of(other.id) : -1;
  }

  route& route_to(int rank) {
    route* const known = routes_[static_cast<std::size_t>(rank)].get();
    return known != nullptr ? *known : add_route(rank);
  }

  // For the routes.
  [[nodiscard]] window_service& service() const noexcept { return service_; }
  [[nodiscard]] const window_memory& memory() const noexcept { return *memory_; }
  [[nodiscard]] window_element element() const noexcept { return card_.element; }
  [[nodiscard]] std::uint32_t context() const noexcept { return card_.context; }
  [[nodiscard]] int rank() const noexcept { return channel_->rank; }
  [[nodiscard]] std::size_t size() const noexcept { return cards_.size(); }
  [[nodiscard]] std::uint64_t last_ticket() const noexcept { return last_ticket_; }

  [[nodiscard]] const member& member_at(int rank) const noexcept {
    return channel_->members[static_cast<std::size_t>(rank)];
  }

  [[nodiscard]] const window_card& card_at(int rank) const noexcept {
    return cards_[static_cast<std::size_t>(rank)];
  }

  /// Whether a flush with this ticket, or an earlier one, is under way.
  [[nodiscard]] bool flushes(std::uint64_t ticket) const noexcept;

  /// Has `advance` called after the next poll.
  void attend() noexcept;
  /// Notes that a route may have work left.
  void attend_to(route& changed) noexcept;
  void on_lost(route& lost) noexcept;

  // epochs.cpp

  void open(opening_op& op) noexcept;
  void access(epoch_state& epoch, access_op& op) noexcept;
  void close(epoch_state& epoch, closing_op& op) noexcept;
  void cancel(window_op& op) noexcept;
  void abort(epoch_state& epoch) noexcept;

  // fence.cpp

  /// These two throw `bad_epoch`. After either the ranks meet, and `after_meeting` follows.
  epoch_state& open_fence(const char* operation, std::source_location where);
  /// Returns whether a `settle` must come before the meeting.
  bool close_fence(epoch_state& epoch, std::source_location where);
  void after_meeting(epoch_state& epoch, bool stays_open) noexcept;
  /// This rank will not come to the next meeting.
  void miss_meeting(epoch_state& epoch, abandonment why) noexcept;

  // locks.cpp

  void on_granted(epoch_id id, const route& from) noexcept;
  void on_denied(epoch_id id, const route& from, int holder) noexcept;

  // describing.cpp

  void describe(census& taken);

  bool listed_busy = false;

 private:
  using kind = epoch_state::kind;
  using verb = window_op::verb;

  route& add_route(int rank);

  // epochs.cpp
  [[nodiscard]] const char* conflict_for(kind wanted) const noexcept;
  [[nodiscard]] bool is_member(int rank) const noexcept {
    return static_cast<std::size_t>(rank) < size();
  }
  epoch_state& add_epoch(kind what, std::source_location where);
  void end_epoch(epoch_state& epoch) noexcept;
  route* target_of(epoch_state& epoch, window_op& op) noexcept;
  bool check_bounds(access_op& op) noexcept;
  void offer_shortcut(epoch_state& epoch, const route& way) noexcept;
  void flush_all(closing_op& op, bool confirm) noexcept;
  void await(window_op& op) noexcept;
  bool step(window_op& op) noexcept;
  bool step_post(window_op& op) noexcept;
  bool step_epoch(window_op& op) noexcept;
  bool step_flush(window_op& op) noexcept;

  // locks.cpp
  void take_locks(epoch_state& epoch) noexcept;
  void release_locks(epoch_state& epoch) noexcept;
  epoch_state* awaiting_lock(epoch_id id, const route& from) const noexcept;
  void fail_lock(epoch_state& epoch, const mishap& why) noexcept;

  // describing.cpp
  void describe_epoch(const epoch_state& epoch, census& taken) const;
  void describe_wait(const window_op& op, census& taken);
  void describe_lock(int target, const control_block& block, census& taken) const;
  [[nodiscard]] std::vector<int> missing_from(const epoch_state& epoch) const;
  [[gnu::cold]] void record(const epoch_state& epoch, trace_event::shape what) const noexcept;
  inline void trace(const epoch_state& epoch, trace_event::shape what) const noexcept;

  window_service& service_;
  std::shared_ptr<window_memory> memory_;
  std::unique_ptr<fabric::exposure> exposed_;
  window_card card_;
  std::shared_ptr<comm_state> channel_;
  std::vector<window_card> cards_;
  std::vector<std::unique_ptr<route>> routes_;

  std::vector<route*> busy_routes_;
  /// Every route that a flush may have to wait for.
  std::vector<route*> unsettled_routes_;
  /// The posts and closing operations that are under way. A flush has its ticket in `order`.
  list<window_op> waiting_;
  std::uint64_t last_ticket_ = 0;

  /// A guess at where the next fence epoch will go first.
  const route* last_target_ = nullptr;

  list<epoch_state> epochs_;
  /// How many of each kind are open.
  std::array<std::size_t, 5> open_{};

  /// Memory of members that no route has taken yet.
  std::vector<std::pair<peer_id, std::shared_ptr<window_memory>>> arrived_;
  std::vector<std::pair<peer*, record_header>> early_records_;
  std::exception_ptr mapping_failure_;
  std::size_t members_lost_ = 0;
  abandonment obstacle_{};
  bool revoked_ = false;
  bool announced_ = false;
};

}  // namespace cofab::detail
