#pragma once

#include <cofab/detail/comm_state.hpp>
#include <cofab/detail/list.hpp>
#include <cofab/detail/operation.hpp>
#include <cofab/detail/worker.hpp>
#include <cofab/tag.hpp>

#include <source_location>
#include <string>

namespace cofab::detail {

class fast_path;

/// What a message is matched by. In a receive it may hold wildcards.
struct match_key {
  static constexpr std::uint32_t any_peer = ~std::uint32_t{0};
  static constexpr std::uint32_t any_tag_bit = std::uint32_t{1} << 31;

  std::uint64_t tag;
  std::uint32_t context;
  std::uint32_t peer;

  bool operator==(const match_key&) const = default;
};

/// An entry in a list or in a `match_index`.
struct match_link : list_link {
  match_key key;
  union {
    match_link* next_key;
    /// After a receive that was too short.
    std::size_t capacity;
    /// In a receive or buffered send that has not been started. It may be null.
    fast_path* quick;
    /// In a send that waits while there is a deadline: when it gives up, in nanoseconds.
    std::int64_t expiry;
  };
  /// Its place in line among receives; for an operation that awaits departure, its frame count.
  std::uint64_t order;
};

/// What sends and receives share. The engine works on these in place, so they need no allocation.
struct message_op : match_link, operation_base {
  enum class phase : unsigned char {
    fresh,
    queued,     // A send that awaits a link or room.
    posted,     // A receive that awaits a message,
    indexed,    // and the same once it is in the hash table.
    announced,  // Half of a rendezvous that the sender may still withdraw.
    committed,  // Data is moving.
    departing,  // Done but for its last frame leaving.
    succeeded,
    failed,
    spent,
  };

  /// Apart from the phase, which another worker may be changing when it is awaited a second time.
  enum class readiness : unsigned char {
    ready,
    addressless,  // It has a bad rank or `no_peer`.
    used,
  };

  enum class kind : unsigned char {
    send,
    ssend,
    bsend,
    buffered_copy,  // What the engine sends in place of a bsend.
    connect,
    ready,
    flush,
    extended,
    recv,
    recv_many,
    recv_message,
    probe,
  };

  /// What a receive or probe does if its message is not there. One that is `watching` waits for
  /// a death, and matches no message.
  enum class manner : unsigned char { receiving, probing, watching, trying, missed };

  // The members that only a started operation uses are left unset.
  [[gnu::always_inline]] message_op(kind action, const comm_state& comm, destination other,
                                    std::uint64_t tag, std::uint32_t context_bits,
                                    std::byte* buffer, std::size_t length,
                                    std::source_location origin) noexcept
      : home(comm.home),
        data(buffer),
        size(length),
        where(origin),
        rank(other.rank),
        what(action),
        mode(other.mode) {
    const bool receiving = action >= kind::recv;
    key.tag = tag;
    if (static_cast<unsigned>(other.rank) < static_cast<unsigned>(comm.size)) [[likely]] {
      const member target = comm.members[static_cast<unsigned>(other.rank)];
      key.context = (receiving ? comm.context : target.context) | context_bits;
      key.peer = target.peer;
      return;
    }
    key.context = comm.context | context_bits;
    key.peer = match_key::any_peer;
    if (other.mode != addressing::any_source) {
      start_as = readiness::addressless;
      size = static_cast<std::size_t>(comm.size);
    }
  }

  /// An operation of the engine's `extension`.
  message_op(executor* runtime, destination other, std::source_location origin) noexcept
      : home(runtime), where(origin), rank(other.rank), what(kind::extended), mode(other.mode) {}

  message_op(message_op&& other) noexcept { *this = std::move(other); }

  message_op& operator=(message_op&& other) noexcept {
    if (other.what != kind::extended) {
      key = other.key;
      data = other.data;
      size = other.size;
    }
    quick = nullptr;
    home = other.home;
    where = other.where;
    rank = other.rank;
    what = other.what;
    mode = other.mode;
    lookup = other.lookup;
    error = {};
    start_as = std::exchange(other.start_as, readiness::used);
    state = start_as == readiness::used ? phase::spent : phase::fresh;
    other.state = phase::spent;
    return *this;
  }

  [[nodiscard]] bool failed() const noexcept { return state != phase::succeeded; }
  [[nodiscard]] bool finished() const noexcept { return state >= phase::succeeded; }

  void finish() noexcept { state = error == errc{} ? phase::succeeded : phase::failed; }

  /// Marks the result as taken, or throws it.
  void settle() {
    if (failed()) [[unlikely]] {
      throw_failure();
    }
    state = phase::spent;
  }

  [[noreturn]] void throw_failure();
  [[noreturn]] void throw_failure_of(const std::string& call,
                                     std::string (*cause)(const message_op&));

  /// Returns false if there is nothing for the engine to do: misuse, or `no_peer`.
  bool ready_to_start(waiter& notified, const worker& here) noexcept {
    if (start_as != readiness::ready || home != &here.owner()) [[unlikely]] {
      finish_without_starting(here.owner());
      return false;
    }
    start_as = readiness::used;
    parent = &notified;
    return true;
  }

  void finish_without_starting(const executor& running) noexcept;

  /// Fails it in place of starting it.
  void refuse(const char* mistake) noexcept {
    start_as = readiness::used;
    set_error(errc::invalid_argument, mistake);
    finish();
  }

  void set_error(errc code, const char* cause = nullptr) noexcept {
    error = code;
    reason = cause;
    culprit = rank;
  }

  executor* home;
  std::byte* data;
  /// After a receive, the size of the message; with a bad rank, that of the communicator.
  std::size_t size;
  std::source_location where;
  int rank;
  kind what;
  addressing mode;
  errc error{};
  phase state = phase::fresh;
  readiness start_as = readiness::ready;
  manner lookup = manner::receiving;
  /// Whether it is a `collective_send` or `collective_receive` that knows its collective. It is
  /// this wide so that one store sets it along with the two before it.
  std::uint16_t in_collective = 0;
  /// The `progress_clock`'s stamp when it started. A send that goes straight into a frame has none.
  std::uint32_t since;

  waiter* parent;
  /// With an error: the rank to blame, and what became of it.
  const char* reason;
  union {
    int culprit;
    /// In a receive that is half of a rendezvous: who sends.
    std::uint32_t sender;
  };
  /// Its index among the rendezvous with its peer.
  std::uint32_t transfer;
};

/// Such as "recv". Not for an operation of the `extension`.
const char* name_of(const message_op& op) noexcept;

}  // namespace cofab::detail
