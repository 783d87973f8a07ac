#pragma once

#include <cofab/counters.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

/// What the ranks of a job are waiting for. Every rank here is a rank of the whole job, on whatever
/// communicator it is used. A number beyond the job's size stands for a process of another job.
namespace cofab {

/// `line` is 0 if the place is not known.
struct source_line {
  std::string file;
  std::uint32_t line = 0;

  bool operator==(const source_line&) const = default;
};

/// What would let an operation go on.
enum class awaited : unsigned char {
  message,     ///< A peer's send.
  receive,     ///< A peer's receive.
  connection,  ///< The handshake, for which the peer must poll.
  room,        ///< The peer's taking in what it was sent before.
  transfer,    ///< The end of a transfer that is under way.
  collective,  ///< The other members' part in a collective.
  post,        ///< A target's `post`.
  completion,  ///< An origin's `complete`.
  lock,        ///< The release of a window's lock.
  timer,       ///< A deadline.
  task,        ///< Another task or thread of the process: an event, a mutex or a channel.
  child,       ///< The end of a spawned task.
  library,     ///< Asio, or whatever resumes a foreign awaitable.
  failure,     ///< A rank's death.
};

/// Operations that wait, and that differ at most in their tags, sizes and ages.
struct pending_operation {
  /// As the program calls it: "recv", "allreduce", "lock".
  std::string name;
  source_line where;
  awaited cause{};
  std::size_t count = 1;
  /// That of the oldest.
  std::chrono::nanoseconds age{};

  /// The name of its communicator or window, if it has one that still exists.
  std::string communicator;
  std::optional<int> peer;
  bool any_source = false;
  /// The first 256 that differ.
  std::vector<std::uint64_t> tags;
  bool any_tag = false;
  /// The size of their data or buffers, together.
  std::size_t bytes = 0;
  /// For a collective: its number on its communicator, from 1.
  std::optional<std::uint64_t> collective;
  /// For a timer that will end: how soon.
  std::optional<std::chrono::nanoseconds> due;

  /// The ranks that hold it up. A wildcard receive names none, unless only one could send.
  std::vector<int> waits_for;
};

struct open_epoch {
  /// "exposure", "access", "fence", "lock" or "lock_all".
  std::string kind;
  std::string window;
  source_line where;
  std::chrono::nanoseconds age{};
  std::vector<int> members;
  /// Those whose `complete`, `post` or lock has not come.
  std::vector<int> missing;
};

/// Messages from one rank on one communicator that have arrived and match no receive.
struct unclaimed_message {
  int source = 0;
  std::string communicator;
  /// The first 256 that differ. For a collective that this rank has not started: its number.
  std::vector<std::uint64_t> tags;
  bool for_collective = false;
  std::size_t count = 0;
  std::size_t bytes = 0;
};

struct lock_claim {
  int rank = 0;
  bool exclusive = false;
  bool held = false;
};

/// Who holds and wants the lock on one rank's part of a window, in the order they asked.
struct lock_queue {
  std::string window;
  int target = 0;
  std::vector<lock_claim> claims;
};

/// A communicator or a window.
struct communicator_state {
  /// The same on each member: "world", or such as "communicator 0.1" or "window 2.5".
  std::string name;
  source_line made_at;
  /// In the order of their ranks in it. Empty for the world.
  std::vector<int> members;
  std::uint64_t collectives_started = 0;
};

enum class activity : unsigned char {
  waiting,    ///< It has nothing to do, and only another rank can change that.
  expecting,  ///< It has nothing to do, but a timer, a transfer, a thread or Asio may wake it.
  running,    ///< Its tasks are running.
  computing,  ///< It is in a long computation or a blocking call, or outside cofab.
  stopped,    ///< A signal or a debugger has stopped it.
  ended,
  absent,  ///< It is on another host, has not joined yet, or has left.
};

struct rank_state {
  int rank = 0;
  /// 0 if it has no process of its own here.
  int process = 0;
  activity doing = activity::absent;
  /// Whether the rank has told of itself. If not, the rest is empty.
  bool answered = false;
  /// Whether the program is over, and the rank waits for peers to take its last messages.
  bool leaving = false;
  /// How long no task has run and nothing has arrived.
  std::chrono::nanoseconds quiet{};

  std::vector<pending_operation> operations;
  std::vector<open_epoch> epochs;
  std::vector<unclaimed_message> unclaimed;
  /// Its own locks that are held or wanted, and those that it wants and can see.
  std::vector<lock_queue> locks;
  std::vector<communicator_state> communicators;
  counters counts;
};

/// A likely cause of a hang.
struct finding {
  enum class sort : unsigned char {
    cycle,               ///< Each of these ranks waits for the next.
    near_miss,           ///< A message differs from a receive in one respect.
    missing_collective,  ///< A member has not started the collective that others are in.
    missing_post,
    missing_complete,
    held_lock,
    busy_peer,  ///< The rank that is waited for computes, is stopped or has ended.
  };

  sort kind{};
  /// Those that wait.
  std::vector<int> ranks;
  /// The lines that `text` mentions, starting with one that waits.
  std::vector<source_line> lines;
  std::string text;
};

struct job_report {
  /// One for each rank of the job, in order.
  std::vector<rank_state> ranks;
  std::vector<finding> findings;
};

/// Puts the ranks' own accounts together, works out who waits for whom, and draws conclusions from
/// the operations that are at least `least_age` old. Ranks below `size` that are not given are
/// `absent`; a rank that is not in that range throws `invalid_argument`.
[[nodiscard]] job_report make_report(std::vector<rank_state> ranks, int size,
                                     std::chrono::nanoseconds least_age = {});

/// Lines for people. Ranks in the same state are shown together, and long lists are cut short.
[[nodiscard]] std::string to_string(const job_report& report);

}  // namespace cofab
