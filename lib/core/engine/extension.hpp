#pragma once

#include "core/engine/engine.hpp"

namespace cofab::detail {

/// A protocol of a higher layer that runs inside the engine: it shares the frames, the peers and
/// the ownership. Its operations are `message_op::kind::extended`, and its records are those from
/// `first_extension_record` on. The engine calls it only from inside a visit.
class extension {
 public:
  virtual ~extension() = default;
  extension(const extension&) = delete;
  extension& operator=(const extension&) = delete;

  /// Returns true if `op` finished at once.
  virtual bool begin(message_op& op) noexcept = 0;

  // News from the network. Answers wait for `advance`.

  /// Returns false if the record breaks the protocol.
  virtual bool on_record(peer& from, record_header header, bytes payload) = 0;
  virtual void on_shared(peer& from, std::uint32_t label,
                         const fabric::unique_fd& memory) noexcept = 0;
  virtual void on_accessed(void* token) noexcept = 0;
  /// The peer is `gone`, but its link may stay up for a while.
  virtual void on_leaving(peer& leaver) noexcept = 0;
  virtual void on_down(peer& lost) noexcept = 0;

  /// Follows each poll after `set_busy(true)`. Returns whether anything happened.
  virtual bool advance() noexcept = 0;

  /// The process is about to sleep, after one more `advance`, or has woken.
  virtual void doze(bool asleep) noexcept = 0;

  /// For a key with `extension_context`: why its message will never come, or is of no use.
  [[nodiscard]] virtual const abandonment* obstacle(const match_key& key) const noexcept = 0;

  /// Such as "put", for one of its operations.
  [[nodiscard]] virtual const char* name_of(const message_op& op) const noexcept = 0;

  /// Adds its operations that wait, and its other state.
  virtual void describe(census& taken) = 0;

  // What the engine offers in return.

  [[nodiscard]] fabric::network& network() const noexcept { return host_.network_; }
  [[nodiscard]] worker& here() const noexcept { return *host_.here_; }
  peer& contact(peer_id id) noexcept { return host_.contact(id); }
  void complete(message_op& op) noexcept { host_.complete(op); }

  void drop(peer& offender) noexcept { host_.drop(offender); }

  /// Adds a record to what leaves at the end of the turn, or returns false for lack of a link or of
  /// room. `payload` is borrowed as by `outbox::add`.
  bool send(peer& to, record_header header, bytes payload) noexcept {
    if (to.out.link() == nullptr || host_.leaving_ || !to.out.add(header, payload)) {
      return false;
    }
    send_soon(to);
    return true;
  }

  /// Queues a record, which the engine sends when it can.
  void send_control(peer& to, const control_record& record) { host_.queue_control(to, record); }

  /// Does now what the end of the turn would. Not while hearing news.
  void send_now() noexcept { host_.serve_peers(); }

  /// Completes `op` once all that is in the outbox has left.
  void complete_on_departure(peer& to, message_op& op) noexcept {
    engine::await_departure(to, op);
    send_soon(to);
  }

  /// Call this when `obstacle` has news for `context`.
  void reconsider(std::uint32_t context) { host_.reconsider(context); }

  /// Fails the communicator's next collective on every member.
  void abandon_next_collective(comm_state& comm, abandonment why) {
    host_.abandon_inside(comm, comm.collectives_started.increment(here().threaded()), why);
  }

 protected:
  using visit = engine::visit;

  explicit extension(engine& host) noexcept : host_(host) {}

  /// The extension of `host`, which is made on first need. Call it inside a visit.
  template <class Extension>
  static Extension& installed_in(engine& host) {
    if (!host.extension_) [[unlikely]] {
      host.extension_ = std::make_unique<Extension>(host);
    }
    return static_cast<Extension&>(*host.extension_);
  }

  static bool start(message_op& op, worker& here) noexcept {
    engine& host = engine::of(here);
    if (here.watchful()) [[unlikely]] {
      return host.start_among_workers(op, here);
    }
    host.here_ = &here;
    engine::stamp(op, here);
    return host.extension_->begin(op);
  }

  void set_busy(bool busy) noexcept {
    host_.extension_busy_ = busy;
    host_.has_follow_up_ |= busy;
  }

 private:
  void send_soon(peer& to) noexcept {
    host_.serve_soon(to);
    here().want_flush();
  }

  engine& host_;
};

}  // namespace cofab::detail
