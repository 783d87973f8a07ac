#pragma once

#include "core/engine/buffer_ledger.hpp"
#include "core/engine/outbox.hpp"
#include "core/matching/stored_message.hpp"

#include <cofab/back_pressure.hpp>
#include <cofab/operations.hpp>

#include <optional>
#include <queue>
#include <vector>

namespace cofab::detail {

using fabric::peer_id;
using fabric::transfer_id;

/// Our side of a message that waits for its receive.
struct outgoing_transfer {
  enum class step : unsigned char { unused, announced, streaming, writing, copying };

  send_state* op = nullptr;
  std::uint32_t generation = 0;
  step now = step::unused;
  bool claimable = false;
  /// How much the receiver takes, and how much of that has been streamed.
  std::size_t length = 0;
  std::size_t streamed = 0;
  fabric::remote_region target{};
};

/// The receiving side of the same.
struct incoming_transfer {
  enum class step : unsigned char { unused, unmatched, cleared, copying };

  step now = step::unused;
  bool cancel_wanted = false;
  std::uint32_t generation = 0;
  match_key key{};
  std::size_t size = 0;
  std::uint64_t remote_address = 0;

  stored_message* envelope = nullptr;
  /// Null for a message that is being discarded.
  recv_state* op = nullptr;
  std::span<std::byte> target;
  std::size_t streamed = 0;
  std::unique_ptr<fabric::exposure> exposed;
};

/// An eager message that spans several frames, and has begun to arrive.
struct assembly {
  match_key key;
  std::size_t size;
  std::size_t missing;
  /// Where it goes: to a receive, or else into storage.
  recv_state* op;
  stored_message_ptr stored;
  std::span<std::byte> target;
};

struct pending_control {
  control_record record;
  /// An operation that is complete once this record has left.
  message_op* waiting;
};

/// A queue that keeps its memory, so that it allocates nothing once warm.
template <class T>
class fifo {
 public:
  [[nodiscard]] bool empty() const noexcept { return items_.empty(); }
  T& front() noexcept { return items_[taken_]; }
  void push_back(const T& item) { items_.push_back(item); }

  void pop_front() noexcept {
    if (++taken_ * 2 >= items_.size()) {
      items_.erase(items_.begin(), items_.begin() + static_cast<std::ptrdiff_t>(taken_));
      taken_ = 0;
    }
  }

 private:
  std::vector<T> items_;
  std::size_t taken_ = 0;
};

/// All that the engine knows of one process. It is made at first contact.
struct peer {
  peer(peer_id number, open_run& run, std::size_t credit) noexcept
      : id(number), out(run, credit), window(credit) {}

  [[nodiscard]] bool has_output() const noexcept {
    return !controls.empty() || !backlog.empty() || !streams.empty();
  }

  [[nodiscard]] bool has_outgoing_transfer() const noexcept {
    return unused_outgoing.size() != outgoing.size();
  }

  /// True once, when a farewell can follow the last envelope.
  bool claim_farewell() noexcept {
    return out.link() != nullptr && backlog.empty() && !std::exchange(has_our_farewell, true);
  }

  /// Its counters, with those that its link keeps.
  [[nodiscard]] back_pressure pressure_with_link() const noexcept {
    back_pressure sum = pressure;
    if (const fabric::link* const link = out.link()) {
      sum.rnr_events += link->rnr_counts().events;
      sum.resends += link->rnr_counts().resends;
    }
    return sum;
  }

  peer_id id;
  /// Whether the engine has it on its list of peers to serve.
  bool needs_service = false;
  /// It broke the protocol, and is ignored until its link is down.
  bool dropped = false;
  /// A message below this size may go straight to the outbox. It is 0 while anything waits ahead.
  std::size_t direct_limit = 0;
  outbox out;
  list<message_op> departing;

  /// The credit that it starts with, and we with it. The buffer budget is as large.
  std::size_t window;
  /// What notifications have overdrawn since credit last came back.
  std::size_t reserve_used = 0;
  /// Of the peer's credit: what we hold for it, and what we have freed but not yet returned.
  std::size_t credit_spent = 0;
  std::size_t credit_freed = 0;
  /// What has come eagerly: how many records, each a message or a run, and the credit returned for
  /// them.
  std::uint64_t records_received = 0, bytes_received = 0;
  std::optional<assembly> partial;

  // What waits for a link or for room, in the order it is served.
  fifo<pending_control> controls;
  list<send_state> backlog;
  fifo<std::uint32_t> streams;
  /// The transfers that have been cleared, and start when the peer is next served.
  fifo<std::uint32_t> writes;

  std::vector<outgoing_transfer> outgoing;
  /// The lowest first, since only low indices can be claimed on one host.
  std::priority_queue<std::uint32_t, std::vector<std::uint32_t>, std::greater<>> unused_outgoing;
  std::vector<incoming_transfer> incoming;

  buffer_ledger buffered;
  /// False if no bsend waits for its budget.
  bool bsends_may_wait = false;
  bool bsends_have_waited = false;

  list<send_state> awaiting_room;
  std::optional<std::chrono::nanoseconds> stalled_since;
  back_pressure pressure;

  bool has_been_up = false;
  bool has_our_farewell = false;
  /// After its farewell, this is set while the link is still up.
  std::optional<fabric::failure> gone;
};

}  // namespace cofab::detail
