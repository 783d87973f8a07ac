#pragma once

#include <cofab/cofab.hpp>

#include <variant>

/// Random programs of messages, cancellations, collectives and epochs, which cannot deadlock.
namespace cofab::test::generated {

using duration = simulation::duration;
using word = std::uint64_t;
using words = std::vector<word>;

template <class T>
using by_rank = std::vector<T>;

inline constexpr std::size_t largest_message = 80'000;

struct planned_send {
  int to;
  std::uint64_t tag;
  std::size_t size;
  send_mode mode;
  bool persistent;
  /// How many like it follow each other.
  int copies;
  duration delay;
  std::optional<duration> timeout;
};

/// A receive that may find no message, and so has a timeout.
struct planned_receive {
  enum class form { buffer, owning, attempt, after_probe };

  std::optional<int> from;
  std::optional<std::uint64_t> tag;
  std::size_t capacity;
  form how;
  duration delay;
  duration timeout;
};

/// Each rank makes its sends, and then tells each receiver that it has finished. Meanwhile it makes
/// its receives, and then takes whatever comes until all its senders have finished.
struct exchange_round {
  by_rank<std::vector<planned_send>> sends;
  by_rank<std::vector<planned_receive>> receives;
  send_mode finishing_mode;
  std::size_t finishing_size;
  bool persistent_receive;
};

struct collective_round {
  enum class kind {
    barrier,
    broadcast,
    reduce,
    allreduce,
    scan,
    gather,
    scatter,
    allgather,
    alltoall,
    split,
    shrink,
  };

  kind what;
  int root;
  std::size_t count;
  /// After this long, the root cancels it.
  std::optional<duration> timeout;
};

/// An access to the origin's own strip of a target's window.
struct planned_access {
  enum class kind { put, put_notify, accumulate, get, fetch_add };

  kind what;
  int target;
  std::size_t offset;
  std::size_t count;
  word stamp;
};

struct epoch_round {
  enum class kind { pscw, fence, exclusive_lock, shared_lock, lock_all };

  kind style;
  /// With a lock of one rank, there is one target at most.
  by_rank<std::vector<int>> targets;
  by_rank<std::vector<planned_access>> accesses;
  /// The first attempt to lock, complete or wait is cancelled after this long.
  std::optional<duration> timeout;
};

struct round {
  std::variant<exchange_round, collective_round, epoch_round> work;
  by_rank<duration> delays;
};

/// What one task of each rank does, on a communicator and a window of its own.
struct lane {
  std::vector<round> rounds;
  /// How many words of each window belong to each origin. 0 if there is no window.
  std::size_t strip;
  bool attached;
};

/// A rank stops polling for a long time. The others must get as far as it has.
struct nap {
  static constexpr duration length = std::chrono::seconds(1);

  int rank;
  std::size_t after_round;
};

struct program {
  static program draw(std::uint64_t seed);

  simulation plan;
  std::vector<lane> lanes;
  std::optional<nap> pause;
  /// Whether ranks can be lost, after which the survivors shrink.
  bool has_losses = false;
  /// Whether ranks watch for that. With only collectives, they must find out anyway.
  bool watches = true;
};

}  // namespace cofab::test::generated
