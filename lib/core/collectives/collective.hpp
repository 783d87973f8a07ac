#pragma once

#include "core/collectives/exchange.hpp"
#include "core/collectives/opening.hpp"
#include "core/collectives/signature.hpp"
#include "core/matching/stored_message.hpp"
#include "fabric/copy.hpp"

#include <cofab/task.hpp>

#include <array>

namespace cofab::detail {

using fabric::bytes;
using writable_bytes = std::span<std::byte>;
using comm_ptr = std::shared_ptr<comm_state>;

/// Aligned memory of the library's own.
inline stored_message_ptr make_scratch(std::size_t size) { return stored_message::make({}, size); }

/// What a message of the opening holds apart from the signature at its end.
inline writable_bytes load_of(stored_message& heard) noexcept {
  return heard.payload().first(heard.size - sizeof(signature));
}

/// One rank's part in one collective: its messages, its agreement with the others, and what its
/// failure means for them.
class collective {
 public:
  /// Takes the next place in the communicator's order. `comm` and `ours` are borrowed.
  collective(const comm_ptr& comm, const signature& ours, std::source_location where)
      : collective(comm, ours, where, tag{}) {
    sequence_.value = comm->collectives_started.increment(threaded_);
  }

  /// For one that stands outside that order.
  collective(const comm_ptr& comm, const signature& ours, std::source_location where, tag sequence)
      : comm_(comm), ours_(ours), call_{comm.get(), name_of(ours), where}, sequence_(sequence) {
    const worker& here = *current_worker();
    if (comm->home != &here.owner()) [[unlikely]] {
      throw_foreign();
    }
    threaded_ = here.threaded();
    comm->collectives_running.increment(threaded_);
    traced_ = here.tracing() != nullptr;
    if (traced_) [[unlikely]] {
      trace(true);
    }
  }

  ~collective() {
    comm_->collectives_running.decrement(threaded_);
    if (traced_) [[unlikely]] {
      trace(false);
    }
  }

  collective(const collective&) = delete;
  collective& operator=(const collective&) = delete;

  [[nodiscard]] std::source_location where() const noexcept { return call_.where; }

  [[nodiscard]] std::size_t rank() const noexcept { return static_cast<std::size_t>(comm_->rank); }
  [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(comm_->size); }

  /// The rank `distance` after this one, at most once round the ring.
  [[nodiscard]] std::size_t after(std::size_t distance) const noexcept {
    const std::size_t beyond = rank() + distance;
    return beyond < size() ? beyond : beyond - size();
  }

  [[nodiscard]] std::size_t before(std::size_t distance) const noexcept {
    return after(size() - distance);
  }

  // The opening.

  /// Room in which to build the next load, which spares `meet` a copy.
  writable_bytes stage(std::size_t size) {
    if (size + sizeof ours_ <= small_stage_.size()) {
      return std::span(small_stage_).first(size);
    }
    if (!staged_ || staged_->size < size + sizeof ours_) {
      staged_ = make_scratch(size + sizeof ours_);
    }
    return staged_->payload().first(size);
  }

  /// Sends what `source` has for the partner, and then our signature. Yields what the partner
  /// sent, which must pass `check`.
  template <class Source>
  exchange_op<recv_message_op> meet(const meeting& step, Source& source) {
    const bytes load = step.sends() ? bytes(source.load_for(step)) : bytes();
    std::byte* const start = stage(load.size()).data();
    if (load.data() != start) {
      fabric::copy_bytes(start, load);
    }
    // One by one, since a wide load would stall on the narrow stores that made them.
    std::memcpy(start + load.size(), &ours_.size, sizeof ours_.size);
    std::memcpy(start + load.size() + sizeof ours_.size, &ours_.form, sizeof ours_.form);
    const bytes sent(start, load.size() + sizeof ours_);
    return {comm_, sequence_, step.to(), sent, step.from(), {}, call_};
  }

  void check(const meeting& step, stored_message& heard) {
    signature theirs{};
    if (heard.size >= sizeof theirs) {
      std::memcpy(&theirs, heard.payload().last(sizeof theirs).data(), sizeof theirs);
    }
    if (theirs != ours_) [[unlikely]] {
      refuse_signature(step.partner, theirs);
    }
  }

  /// For what a partner has sent, which agrees with our arguments unless the partner is faulty.
  void check_load(bool fits) {
    if (!fits) [[unlikely]] {
      refuse("a rank has sent data that does not fit its signature");
    }
  }

  // What follows it.

  /// Either rank may be `no_peer`.
  exchange_op<recv_op> exchange(destination to, bytes sent, destination from,
                                writable_bytes received) const noexcept {
    return {comm_, sequence_, to, sent, from, received, call_};
  }

  exchange_op<recv_op> exchange(std::size_t to, bytes sent, std::size_t from,
                                writable_bytes received) const noexcept {
    return exchange(only_if(true, to), sent, only_if(true, from), received);
  }

  /// Yields a message of any size.
  exchange_op<recv_message_op> hear_from(std::size_t from) const noexcept {
    return {comm_, sequence_, no_peer, {}, only_if(true, from), {}, call_};
  }

  /// Completes once every rank has come this far.
  task<> confirm() const;

  void combine(const combiner& op, bytes left, bytes right, writable_bytes result) {
    in_operator_ = true;
    op.apply(op.state, left.data(), right.data(), result);
    in_operator_ = false;
  }

  // Failures.

  /// Fails this collective for a mistake that this rank has noticed.
  [[noreturn]] void refuse(std::string mistake);

  std::size_t checked_root(int root) {
    if (root < 0 || root >= comm_->size) [[unlikely]] {
      refuse_root(root);
    }
    return static_cast<std::size_t>(root);
  }

  /// `buffer` is "input" or "output".
  void check_size(const char* buffer, std::size_t given, std::size_t needed) {
    if (given != needed) [[unlikely]] {
      refuse_size(buffer, given, needed);
    }
  }

  /// Call this in a `catch`. It tells the other ranks, and throws the collective's error.
  [[noreturn]] void abandon() const;

 private:
  void trace(bool beginning) const noexcept;
  [[noreturn]] void throw_foreign() const;
  [[noreturn]] void refuse_signature(std::size_t other_rank, signature theirs);
  [[noreturn]] void refuse_root(int root);
  [[noreturn]] void refuse_size(const char* buffer, std::size_t given, std::size_t needed);

  const comm_ptr& comm_;
  const signature& ours_;
  collective_call call_;
  tag sequence_;
  bool in_operator_ = false;
  bool threaded_;
  bool traced_;
  std::array<std::byte, 64> small_stage_;
  stored_message_ptr staged_;
  std::string mistake_;
};

/// What one kind of collective does within the frame that `perform` gives to all. Small data rides
/// along in the opening, and large data moves afterwards.
///
/// - Its constructor takes the `collective` and the arguments, and checks them.
/// - `load_for` gives what to tell a partner, and `absorb` takes what that one told.
/// - `finish` is the first to write an output. It returns false if `move_bulk` has work left.
template <class T>
concept algorithm = requires(T steps, const meeting& step, stored_message_ptr heard) {
  { steps.load_for(step) } -> std::convertible_to<bytes>;
  steps.absorb(step, std::move(heard));
  { steps.finish() } -> std::same_as<bool>;
};

/// The opening alone.
struct meeting_only {
  explicit meeting_only(collective&) noexcept {}

  static bytes load_for(const meeting&) noexcept { return {}; }
  static void absorb(const meeting&, const stored_message_ptr&) noexcept {}
  static bool finish() noexcept { return true; }
};

template <algorithm Algorithm, class... Arguments>
task<> run_collective(comm_ptr comm, signature ours, std::source_location where,
                      Arguments... arguments) {
  collective call(comm, ours, where);
  try {
    Algorithm steps(call, arguments...);
    const opening plan(call.rank(), call.size());
    for (std::size_t index = 0; index < plan.steps(); ++index) {
      const meeting step = plan[index];
      stored_message_ptr heard = co_await call.meet(step, steps);
      if (step.receives()) {
        call.check(step, *heard);
        steps.absorb(step, std::move(heard));
      }
    }
    if (!steps.finish()) {
      if constexpr (requires { steps.move_bulk(); }) {
        co_await steps.move_bulk();
      }
    }
    if (may_throw(ours)) {
      co_await call.confirm();
    }
  } catch (...) {
    call.abandon();
  }
}

/// The task keeps the arguments, and lends them to the algorithm.
template <algorithm Algorithm, class... Arguments>
task<> perform(const comm_ptr& comm, signature ours, std::source_location where,
               Arguments&&... arguments) {
  return run_collective<Algorithm>(comm, ours, where, std::forward<Arguments>(arguments)...)
      .in_order();
}

}  // namespace cofab::detail
