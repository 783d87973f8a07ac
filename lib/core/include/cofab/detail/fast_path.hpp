#pragma once

#include <cofab/detail/message_op.hpp>
#include <cofab/sleep.hpp>
#include <cofab/task.hpp>

#include <chrono>
#include <cstring>

/// A *run* is a series of small buffered messages with the same size, tag, communicator and ranks.
/// It travels and is stored as one record, so that adding or taking a message is only a copy.
namespace cofab::detail {

inline constexpr std::size_t largest_in_run = 128;

/// The run that is being gathered for one peer. While there is none, it has no room.
struct open_run {
  std::uint64_t tag = 0;
  std::uint32_t context = 0;
  std::uint32_t unit = 1;
  std::byte* next = nullptr;
  std::byte* end = nullptr;
};

/// The stored run that a receive took from last.
struct current_run {
  /// That receive's key. No older message matches it.
  match_key pattern{};
  const std::byte* next = nullptr;
  /// Taking this message ends the run, which is the engine's job.
  const std::byte* last = nullptr;
  status each;
};

/// The same value, of which the compiler then knows nothing.
template <class T>
[[gnu::always_inline]] inline T opaque(T value) noexcept {
  asm("" : "+r"(value));
  return value;
}

/// What an operation asks for.
struct request {
  request() = default;
  // GCC would warn the caller of copies that it cannot rule out, such as from an empty span.
  explicit request(const message_op& op) noexcept
      : key(op.key), data(opaque(op.data)), size(op.size) {}

  match_key key;
  std::byte* data;
  std::size_t size;
};

/// The part of the engine that a task can use without a call, if there is only one worker.
class fast_path {
 public:
  // Each of these three does what is asked, or returns false and changes nothing.

  [[gnu::always_inline]] bool append(const request& send) noexcept {
    open_run& run = sending[send.key.peer];
    std::byte* const place = run.next;
    if (place == run.end || run.unit != send.size || run.tag != send.key.tag ||
        run.context != send.key.context) [[unlikely]] {
      return false;
    }
    run.next = place + send.size;
    misses_allowed = misses_after_append;
    copy_fresh(place, send.data, send.size);
    return true;
  }

  /// The message's status is `receiving.each`.
  [[gnu::always_inline]] bool take(const request& receive) noexcept {
    const std::byte* const place = receiving.next;
    const std::size_t size = receiving.each.bytes;
    if (place == receiving.last || receive.key != receiving.pattern || receive.size < size) {
      return false;
    }
    // The size of the buffer is often a constant.
    if (size == receive.size) [[likely]] {
      receiving.next = place + receive.size;
      std::memcpy(receive.data, place, receive.size);
    } else {
      receiving.next = place + size;
      std::memcpy(receive.data, place, size);
    }
    return true;
  }

  [[gnu::always_inline]] bool miss(const request& attempt) noexcept {
    if (misses_allowed == 0 || attempt.key != absent) {
      return false;
    }
    --misses_allowed;
    return true;
  }

  /// Renews `steps`, and says whether the task should now let others run. Turns are measured in
  /// time, since one of a fixed number of these steps would cost more to end than it took.
  bool turn_is_long(const worker& here) noexcept;

  /// How many more operations may take it before that is asked.
  unsigned steps = steps_per_clock_reading;
  /// For each peer.
  open_run* sending = nullptr;
  current_run receiving;
  /// A pattern that no stored message matches.
  match_key absent = no_pattern;
  /// While a task is buffering, a `try_recv` that finds nothing need not transmit and poll.
  unsigned misses_allowed = 0;

  static constexpr match_key no_pattern{1, ~std::uint32_t{0}, 0};
  static constexpr unsigned misses_after_append = 32;

  /// Copies what may have just been written field by field. A load that spans two recent stores
  /// stalls for longer than all the rest of a `bsend` takes, so the smallest go a word at a time.
  [[gnu::always_inline]] static void copy_fresh(std::byte* to, const std::byte* from,
                                                std::size_t size) noexcept {
    if (size > 32 || size % sizeof(std::uint32_t) != 0) {
      std::memcpy(to, from, size);
      return;
    }
#pragma GCC unroll 8
    for (std::size_t i = 0; i < size; i += sizeof(std::uint32_t)) {
      std::uint32_t word = 0;
      std::memcpy(&word, from + i, sizeof word);
      word = opaque(word);  // Keeps the compiler from merging the loads.
      std::memcpy(to + i, &word, sizeof word);
    }
  }

 private:
  static constexpr unsigned steps_per_clock_reading = 64;

  unsigned readings_ = 0;
  std::chrono::nanoseconds first_reading_{};
};

enum class fast_outcome : unsigned char { none, taken, missed, refused };

/// An operation that can often be done through `fast_path`.
template <class Op>
concept has_fast_path = requires(fast_path& quick, const request& asked) {
  { Op::take_fast_path(quick, asked) } -> std::same_as<fast_outcome>;
};

/// The fast path is not one of the strand's steps, since `turn_is_long` sees to fairness.
template <has_fast_path Op>
struct operation_awaiter<Op&> {
  // It leaves `outcome` to `await_ready`, since every store counts here.
  operation_awaiter(Op& awaited, strand& awaiting) noexcept : op(awaited), line(awaiting) {}

  [[gnu::always_inline]] bool await_ready() noexcept {
    // The compiler knows much of this, but forgets it at the atomic load that follows.
    Op& self = op;
    strand& own_line = line;
    const bool fresh = self.start_as == message_op::readiness::ready;
    fast_path* const quick = fresh ? self.quick : nullptr;
    const request asked = quick != nullptr ? request(self) : request();
    const executor* const home = self.home;
    if (own_line.cancelled()) [[unlikely]] {
      outcome = fast_outcome::refused;
      return true;
    }
    const worker& here = own_line.running_on();
    if (quick == nullptr || home != &here.owner() || here.threaded()) [[unlikely]] {
      outcome = fast_outcome::none;
      return own_line.await(self);
    }
    if (quick->steps == 0 && quick->turn_is_long(here)) [[unlikely]] {
      outcome = fast_outcome::none;
      yield_op turn;
      return own_line.await(self) && own_line.await(turn);
    }
    const fast_outcome way = Op::take_fast_path(*quick, asked);
    outcome = way;
    if (way == fast_outcome::none) [[unlikely]] {
      return own_line.await(self);
    }
    --quick->steps;
    self.state = message_op::phase::spent;
    self.start_as = message_op::readiness::used;
    return true;
  }

  void await_suspend(std::coroutine_handle<>) noexcept {}

  [[gnu::always_inline]] result_of<Op> await_resume() {
    if (outcome == fast_outcome::none) {
      return op.take();
    }
    if (outcome == fast_outcome::refused) [[unlikely]] {
      throw_cancelled();
    }
    return op.fast_result(outcome);
  }

  Op& op;
  strand& line;
  fast_outcome outcome;
};

}  // namespace cofab::detail
