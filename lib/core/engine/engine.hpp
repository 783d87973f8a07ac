#pragma once

#include "core/engine/abandonments.hpp"
#include "core/engine/gate.hpp"
#include "core/engine/peer.hpp"
#include "core/engine/watcher.hpp"
#include "core/matching/posted_receives.hpp"
#include "core/matching/unexpected_messages.hpp"
#include "fabric/network.hpp"
#include "sched/executor.hpp"

#include <cofab/buffered.hpp>
#include <cofab/counters.hpp>

namespace cofab::detail {

class census;
class extension;
class service_desk;

/// The messaging protocol: matching, credits, eager and rendezvous transfers, and what a lost peer
/// means for each. It knows nothing of the transports beneath it.
///
/// While it hears from the network it only queues its answers. They leave before `poll` returns,
/// and so before any task resumes.
class engine final : public driver, fabric::link_events {
 public:
  explicit engine(fabric::network& network);
  ~engine() override;

  static engine& of(const worker& here) noexcept {
    return static_cast<engine&>(here.owner().outside());
  }

  // As in the operation protocol.
  template <class Op>
  bool start(Op& op, worker& here) noexcept {
    if (here.watchful()) [[unlikely]] {
      return start_among_workers(op, here);
    }
    return begin(op, here);
  }

  template <class Op>
  [[gnu::always_inline]] batch_start start_all(std::span<Op> ops, waiter& notified,
                                               worker& here) noexcept {
    const visit inside(*this, here, [](gate& door) { return door.try_enter_soon(); });
    const bool direct = inside && tracer_ == nullptr;
    const std::uint32_t since = direct ? here.owner().clock().stamp() : 0;
    batch_start started;
    for (Op& op : ops) {
      if (op.ready_to_start(notified, here) &&
          !(direct ? begin_in_batch(op, here, since) : start_among_workers(op, here, true)))
          [[likely]] {
        ++started.running;
      } else if (op.failed() && started.first_failure == nullptr) {
        started.first_failure = &op;
      }
    }
    return started;
  }

  void cancel(send_state& op, worker& here) noexcept;
  void cancel(recv_state& op, worker& here) noexcept;
  void cancel(flush_op& op, worker& here) noexcept;

  fast_path& quick() noexcept { return quick_; }

  /// Fails collective number `sequence` on every member, unless that has been done. Returns the
  /// first cause that this rank has heard of.
  abandonment abandon(const comm_state& comm, std::uint64_t sequence, abandonment why,
                      worker& here);

  /// Discards what still comes for `sequence`, in which this rank has done its part.
  void retire(const comm_state& comm, std::uint64_t sequence, worker& here);

  /// Has the collectives of `comm` fail when a member dies.
  void enrol(const std::shared_ptr<comm_state>& comm, worker& here);

  /// Fails all collectives of a communicator that this rank will never use.
  void renounce(const comm_state& comm, worker& here);

  /// A context that no communicator of this process has had.
  std::uint32_t new_context();

  [[nodiscard]] std::string describe_link(peer_id to, worker& here);
  [[nodiscard]] back_pressure pressure_from(peer_id id, worker& here) noexcept;

  /// Delivers what is buffered and says goodbye. Keep polling, and asking, until it returns true.
  bool leave(worker& here) noexcept;

  /// Returns `act()`, called inside the engine.
  template <class Action>
  decltype(auto) while_inside(worker& here, Action act) {
    const visit inside(*this, here);
    return act();
  }

  // These are called inside the engine. `timeline` may be null, and lives as long as `added`.
  void install(std::unique_ptr<watcher> added, tracer* timeline) noexcept;
  [[nodiscard]] const watcher* installed() const noexcept { return watcher_.get(); }
  void describe(census& taken);
  /// The ranks of `comm` that this one knows to have died.
  [[nodiscard]] std::vector<std::uint32_t> dead_members(const comm_state& comm) const;
  [[nodiscard]] counters count() const noexcept;
  [[nodiscard]] worker& occupant() const noexcept { return *here_; }

  /// When a task last ran or a frame last arrived, as of the last check for events.
  [[nodiscard]] duration last_progress() const noexcept;

  void flush(worker& here) noexcept override;
  bool poll(worker& here, bool waiting) noexcept override;
  bool check_events(worker& here) noexcept override;
  duration arm(worker& here, duration idle) noexcept override;
  void disarm(worker& here) noexcept override;
  [[nodiscard]] int descriptor() const noexcept override { return network_.descriptor(); }
  void wake() noexcept override { network_.wake(); }

 private:
  friend extension;
  friend class service_desk;

  using phase = message_op::phase;
  using copy_role = fabric::shared_copier::role;

  struct buffered_copy;

  /// That a collective has failed, or all from it on.
  struct bad_news {
    std::shared_ptr<const comm_state> comm;
    record_kind kind;
    std::uint64_t sequence;
    abandonment why;
    /// How many members this rank has never been in touch with.
    std::size_t strangers = 0;
  };

  struct last_chance {
    duration end;
    std::uint32_t context;
    abandonment why;
  };

  struct copy_job {
    peer* other;
    transfer_id id;
    copy_role side;
  };

  /// A stay inside the engine. With one worker it is always let in, and takes no lock.
  class [[nodiscard]] visit {
   public:
    enum purpose : bool { polling, operating };

    template <std::predicate<gate&> Enter>
    visit(engine& host, worker& here, Enter enter, purpose why = operating) noexcept
        : host_(host), here_(here), why_(why) {
      if (here.threaded()) [[unlikely]] {
        if (why == operating) {
          here.owner().dismiss_attendant();
        }
        inside_ = enter(host.gate_);
      }
      if (inside_) {
        host.here_ = &here;
      }
    }

    visit(engine& host, worker& here, purpose why = operating) noexcept
        : visit(host, here, [](gate& door) { return door.enter(), true; }, why) {}

    ~visit() {
      if (here_.threaded() && inside_) [[unlikely]] {
        host_.step_out();
        // One that armed the driver before our visit must look again.
        if (why_ == operating) {
          here_.owner().dismiss_attendant();
        }
      }
    }

    visit(const visit&) = delete;
    visit& operator=(const visit&) = delete;

    explicit operator bool() const noexcept { return inside_; }

   private:
    engine& host_;
    worker& here_;
    purpose why_;
    bool inside_ = true;
  };

  // engine.cpp: workers, and driving the peers.
  bool start_among_workers(message_op& op, worker& here, bool hurried = false) noexcept;
  bool poll_among_workers(worker& here, bool waiting) noexcept;
  bool poll_inside(bool waiting) noexcept;
  void catch_up() noexcept;
  bool begin_any(message_op& op) noexcept;
  bool begin_by_kind(message_op& op) noexcept;
  void step_out() noexcept;
  bool follow_up() noexcept;
  bool serve_peers() noexcept;
  void on_accessed(void* token) noexcept override;
  void on_shared(peer_id id, std::uint32_t label,
                 const fabric::unique_fd& memory) noexcept override;

  void serve_soon(peer& other) noexcept {
    if (!std::exchange(other.needs_service, true)) {
      to_serve_.push_back(&other);
      has_follow_up_ = true;
    }
  }

  [[gnu::always_inline]] void complete(message_op& op) noexcept {
    if (tracer_ != nullptr) [[unlikely]] {
      trace_end(op);
    }
    report_completion(op);
  }

  void report_completion(message_op& op) noexcept {
    op.finish();
    op.parent->notify(*here_, op.error == errc{} ? nullptr : &op);
  }

  /// Completes a receive that has got the latest eager record of `from`.
  void complete_delivery(recv_state& op, const peer& from) noexcept {
    if (tracer_ != nullptr) [[unlikely]] {
      trace_arrival(op, from.id, arrow_of(from.records_received));
      trace_end(op);
    }
    report_completion(op);
  }

  // describing.cpp
  void read_clock() noexcept;
  void describe_peer(peer& other, census& taken) const;
  static void add_counts(const peer& other, counters& sum) noexcept;

  /// Keeps the counts of a peer that is about to be forgotten.
  void retire_counts(const peer& other) noexcept { add_counts(other, totals_); }

  static void stamp(message_op& op, const worker& here) noexcept {
    op.since = here.owner().clock().stamp();
  }

  // `since` is the batch's stamp. A send that goes straight into a frame needs none.
  bool begin_in_batch(recv_state& op, worker& here, std::uint32_t since) noexcept;
  bool begin_in_batch(send_state& op, worker& here, std::uint32_t since) noexcept;

  // tracing.cpp
  bool begin_in_trace(message_op& op) noexcept;
  [[nodiscard]] trace_event event_for(const message_op& op, trace_event::shape what) const noexcept;
  [[gnu::cold]] void trace_end(const message_op& op) const noexcept;
  [[gnu::cold]] void trace_departure(const send_state& op, const peer& to, std::uint64_t arrow,
                                     duration time) const noexcept;
  [[gnu::cold]] void trace_arrival(const recv_state& op, peer_id from,
                                   std::uint64_t arrow) const noexcept;
  void trace_stall(const peer& to, trace_event::shape what) const noexcept;

  // Both ends know a message by its place among the link's eager records, or by its rendezvous.
  static std::uint64_t arrow_of(std::uint64_t serial) noexcept { return serial & 0xffffffff; }
  static std::uint64_t arrow_of(transfer_id id) noexcept {
    return (std::uint64_t{id.index} + 1) << 32 | id.generation;
  }

  void note_arrival(const recv_state& op, peer_id from, std::uint64_t arrow) const noexcept {
    if (tracer_ != nullptr) [[unlikely]] {
      trace_arrival(op, from, arrow);
    }
  }

  // peers.cpp
  peer& contact(peer_id id) noexcept;
  peer& peer_at(peer_id id);
  /// Makes `id`, which lies beyond the job's ranks, stand for a process that is new.
  void renew_peer(peer_id id, std::size_t window);
  void on_up(peer_id id, fabric::link& opened) noexcept override;

  // sending.cpp
  bool begin(send_state& op, worker& here) noexcept;
  bool begin_send(send_state& op) noexcept;
  bool begin_in_line(send_state& op) noexcept;
  bool queue_send(peer& to, send_state& op) noexcept;
  bool take_back(send_state& op) noexcept;
  bool serve(peer& to) noexcept;
  void drain_queues(peer& to) noexcept;
  bool emit(peer& to, send_state& op) noexcept;
  [[nodiscard]] static bool can_afford(const peer& to, const send_state& op) noexcept;
  bool emit_eagerly(peer& to, const send_state& op) noexcept;
  static bool emit_in_parts(peer& to, const send_state& op) noexcept;
  void queue_control(peer& to, const control_record& record, message_op* waiting = nullptr);
  bool finish_departed(peer& to) noexcept;

  static void await_departure(peer& to, message_op& op) noexcept {
    op.state = phase::departing;
    op.order = to.out.mark();
    to.departing.push_back(op);
  }

  // buffering.cpp
  bool begin_buffered(send_state& op) noexcept;
  bool frame_buffered(peer& to, const send_state& op) noexcept;
  [[nodiscard]] static std::ptrdiff_t budget_left(const peer& to) noexcept;
  send_state* make_copy(peer& to, const send_state& original, std::size_t room,
                        std::uint64_t ticket) noexcept;
  bool queue_copy_of(peer& to, const send_state& op) noexcept;
  static std::size_t messages_in(const send_state& op) noexcept;
  static record_kind record_kind_of(const send_state& op) noexcept;
  static void destroy_copy(peer& to, send_state& op) noexcept;
  bool admit_waiting_bsends(peer& to) noexcept;
  bool begin(flush_op& op, worker& here) noexcept;
  bool advance_flush(flush_op& op) noexcept;
  bool advance_flushes() noexcept;

  // pressure.cpp
  bool begin_ready(send_state& op) noexcept;
  void note_stall(peer& to) const noexcept;
  void end_stall(peer& to) const noexcept;
  bool relieve(peer& to) noexcept;
  void start_deadline(send_state& op) noexcept;
  bool expire_sends() noexcept;

  // receiving.cpp
  bool begin(recv_state& op, worker& here) noexcept;
  bool begin_receive(recv_state& op) noexcept;
  void on_frame(peer_id id, bytes frame) noexcept override;
  void prefetch_receives(const peer& from, bytes frame) const noexcept;
  bool on_record(peer& from, record_header header, bytes payload);
  bool on_control(peer& from, record_kind kind, const match_key& key, const control& content);
  template <bool Traced>
  bool on_records(peer& from, bytes frame);
  template <bool Traced>
  bool on_eager(peer& from, const match_key& key, bytes payload, std::uint64_t uncounted,
                std::size_t& passed);
  bool on_run(peer& from, const match_key& key, std::uint32_t unit, bytes payload);
  bool on_eager_begin(peer& from, const match_key& key, bytes payload);
  bool on_eager_more(peer& from, bytes payload);
  static bool charge(peer& from, std::size_t size) noexcept;
  void free_credit(peer& from, std::size_t size);
  void free_amount(peer& from, std::size_t amount);
  void store(stored_message_ptr message);
  bool take_unexpected(recv_state& op);
  stored_message_ptr unstore(stored_message& message) noexcept;
  void update_current_run() noexcept;
  void receive_from_run(recv_state& op, stored_message& run);
  static void deliver(recv_state& op, const match_key& key, bytes payload) noexcept;
  static std::size_t deliver_from_run(recv_state& op, const match_key& key, bytes rest,
                                      std::size_t unit) noexcept;
  void receive_stored(recv_state& op, stored_message_ptr message);
  static std::span<std::byte> target_for(recv_state& op, const match_key& key,
                                         std::size_t size) noexcept;
  static void describe_message(recv_state& op, const match_key& key, std::size_t size) noexcept;

  /// Where `op` waits for its message.
  posted_receives& line_of(const recv_state& op) noexcept {
    return op.what == message_op::kind::probe ? probes_ : posted_;
  }

  // probing.cpp
  bool begin_looking(recv_state& op) noexcept;
  bool look_among_stored(recv_state& op);
  void describe_stored(recv_state& probe, const stored_message& message) const noexcept;
  void answer_probes(const stored_message& message);
  void give_up(recv_state& op) noexcept;

  // rendezvous.cpp
  bool announce(peer& to, send_state& op) noexcept;
  bool withdraw(peer& to, send_state& op) noexcept;
  static bool revoke(peer& to, const send_state& op) noexcept;
  bool on_rendezvous(peer& from, record_kind kind, const match_key& key, const control& content);
  bool on_envelope(peer& from, const match_key& key, const control& content);
  bool on_withdraw(peer& from, transfer_id id);
  void match_again(recv_state& op, bool cancel_wanted);
  bool on_clear(peer& from, record_kind how, const control& content);
  bool on_data(peer& from, std::uint32_t index, bytes payload);
  void start_writes(peer& to) noexcept;
  void on_written(peer_id id, transfer_id transfer) noexcept override;
  bool accept(peer& from, std::uint32_t index, recv_state* op);
  void conclude(recv_state& op, const peer& from, std::uint32_t index) noexcept;
  void finish_incoming(peer& from, std::uint32_t index) noexcept;
  void begin_stream(peer& to, std::uint32_t index);
  static bool stream(peer& to, std::uint32_t index) noexcept;
  void queue_copy(const copy_job& job);
  void copy_next_piece() noexcept;
  static send_state& release_outgoing(peer& to, std::uint32_t index);
  static recv_state* release_incoming(peer& from, std::uint32_t index) noexcept;

  // failures.cpp
  void on_down(peer_id id, fabric::failure why) noexcept override;
  void mark_gone(peer& lost, fabric::failure why) noexcept;
  void fail_waits_for(peer& lost) noexcept;
  void fail_incoming(peer& lost) noexcept;
  void drop(peer& offender) noexcept;
  static void blame(message_op& op, const peer& lost) noexcept;
  static void blame(message_op& op, abandonment why) noexcept;
  void fail(message_op& op, const peer& lost) noexcept;
  bool can_be_matched(recv_state& op) noexcept;
  const peer* watch_senders(comm_state& comm) noexcept;
  void fail_hopeless_wildcards() noexcept;
  [[nodiscard]] std::vector<send_state*> uncommitted_sends() const;
  [[nodiscard]] static std::vector<send_state*> uncommitted_sends(const peer& to);
  void discard(stored_message_ptr message);

  // abandoning.cpp
  abandonment abandon_inside(const comm_state& comm, std::uint64_t sequence, abandonment why);
  void spread(bad_news news, bool first_to_know);
  void tell(peer& to, const member& as, const bad_news& news);
  void tell_newcomer(peer& met);
  void reconsider(std::uint32_t context);
  void fail_abandoned_receives();
  void fail_abandoned_operations();
  void on_abandon(std::uint32_t context, std::uint64_t sequence, abandonment why);
  void end_collectives(const comm_state& comm, abandonment why);
  bool end_last_chances() noexcept;
  bool on_doom(std::uint32_t context, std::uint64_t first, abandonment why);
  [[nodiscard]] const abandonment* abandoned(const match_key& key) const noexcept;

  // deaths.cpp
  void on_death(const peer& lost) noexcept;
  void doom(const comm_state& comm, int dead_rank);
  bool begin_watching(recv_state& op) noexcept;
  bool report_death(recv_state& op);

  // leaving.cpp
  void try_to_leave() noexcept;
  void on_farewell(peer& from) noexcept;
  bool try_to_seal(peer& other);
  void clear_away(const connection_record& ended);

  fabric::network& network_;
  /// The worker that is inside the engine.
  worker* here_ = nullptr;
  tracer* tracer_ = nullptr;
  std::vector<std::unique_ptr<peer>> peers_;
  /// The `window` of each rank of the job.
  std::size_t window_;
  posted_receives posted_;
  unexpected_messages unexpected_;
  posted_receives probes_;

  fast_path quick_;
  std::vector<open_run> open_runs_;
  /// The run that `quick_` receives from. Its `taken` is out of date meanwhile.
  stored_message* current_run_ = nullptr;
  std::uint64_t last_ticket_ = 0;

  std::optional<duration> deadline_;
  /// No send expires before this.
  duration next_expiry_ = duration::max();

  /// Whether any of the next six calls for work.
  bool has_follow_up_ = false;
  list<flush_op> flushes_;
  std::vector<peer*> to_serve_;
  fifo<copy_job> copies_;
  bool recheck_wildcards_ = false;
  bool recheck_collectives_ = false;
  bool extension_busy_ = false;
  std::unique_ptr<extension> extension_;
  /// Made when a task first listens or connects.
  std::shared_ptr<service_desk> services_;

  abandonments abandoned_;
  std::vector<bad_news> untold_;
  fifo<last_chance> last_chances_;
  std::vector<std::weak_ptr<comm_state>> communicators_;
  std::atomic<std::uint64_t> last_context_ = 0;
  /// It waits for buffered messages, and then for its links.
  bool wants_to_leave_ = false;
  bool leaving_ = false;

  /// What no peer counts.
  counters totals_;
  std::unique_ptr<watcher> watcher_;
  gate gate_;
};

}  // namespace cofab::detail
