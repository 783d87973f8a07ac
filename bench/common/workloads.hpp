// The rows of the benchmark. Every side, and bench/run, takes them from this one table.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace bench {

/// What the ranks do. A side has one function for each pattern that it takes part in.
enum class pattern {
  none,  ///< Only the barrier with which every program starts.

  ring,    ///< One message visits each rank in turn. With two ranks, that is ping-pong.
  stream,  ///< A window of messages at once, then an acknowledgement.
  match,   ///< A window of receives with distinct tags is posted, then filled out of order.
  idle,    ///< Rank 0 waits for a message that is `idle_time` late.
  threaded_stream,  ///< Each thread streams to its counterpart, until `sample_time` is over.

  pscw,        ///< Both ranks post, start, put, complete and wait.
  fence,       ///< Both ranks put, then fence.
  lock,        ///< Rank 0 locks rank 1 exclusively, puts and unlocks.
  put,         ///< Rank 0 holds that lock throughout, and puts and flushes.
  get,         ///< The same with a get.
  accumulate,  ///< The same with a sum into the target's memory.
  fetch_add,   ///< The same with one element, whose old value comes back.
  put_notify,  ///< Ping-pong through the window: a put, and word that it has landed.

  barrier,
  broadcast,  ///< From each rank in turn, so that no root can run ahead.
  reduce,     ///< A sum. Its root, and that of the next two, takes turns likewise.
  gather,
  scatter,
  allreduce,
  scan,
  allgather,
  alltoall,

  yield,      ///< One task gives way to the scheduler, again and again.
  fork_join,  ///< Fibonacci number `fibonacci_index`, with a task per call and no cut-off.
};

/// A side has one file for each family, and bench/run selects rows by it.
enum class family { messages, windows, collectives, tasks, startup };

constexpr family family_of(pattern kind) {
  switch (kind) {
    case pattern::ring:
    case pattern::stream:
    case pattern::match:
    case pattern::idle:
    case pattern::threaded_stream:
      return family::messages;
    case pattern::pscw:
    case pattern::fence:
    case pattern::lock:
    case pattern::put:
    case pattern::get:
    case pattern::accumulate:
    case pattern::fetch_add:
    case pattern::put_notify:
      return family::windows;
    case pattern::barrier:
    case pattern::broadcast:
    case pattern::reduce:
    case pattern::gather:
    case pattern::scatter:
    case pattern::allreduce:
    case pattern::scan:
    case pattern::allgather:
    case pattern::alltoall:
      return family::collectives;
    case pattern::yield:
    case pattern::fork_join:
      return family::tasks;
    case pattern::none:
      break;
  }
  return family::startup;
}

/// Which calls move the messages.
enum class manner {
  plain,
  blocking,     ///< cofab has no task, and calls `block_on` for each operation.
  probed,       ///< Each receive starts only once a probe has seen its message.
  wildcard,     ///< Receives name neither source nor tag.
  unsized,      ///< The receiver does not know the size, and allocates for each message.
  synchronous,  ///< `ssend`.
  buffered,     ///< `bsend`, one after another. In a stream, MPI sends as ever.
  persistent,
};

/// What a rank has many of, and does not use, while it is timed.
enum class crowd { none, receives, messages, communicators, timers, peers };

enum class metric {
  latency,     ///< Microseconds per message.
  round_time,  ///< Microseconds per iteration.
  rate,        ///< Millions of messages per second.
  bandwidth,   ///< Gigabytes per second.
  step_time,   ///< Nanoseconds per iteration.
  run_time,    ///< Milliseconds per iteration.
  cpu_share,   ///< Percent of one core that rank 0 uses.
  wall_time,   ///< Milliseconds for the whole command, timed by bench/run.
};

/// What cofab has to reach on one transport. A limit of zero is no limit.
struct goal {
  bool measured = true;
  double ratio = 0;            ///< At least this many times better than the best peer.
  double ceiling = 0;          ///< A figure under this, whatever the peers do.
  double polling_ceiling = 0;  ///< The ceiling where the provider has no wait descriptor.
  double bare_ratio = 0;       ///< At least this share of the speed of a bare libfabric loop.
  double surcharge = 0;        ///< Less than this much above the figure of the row's `baseline`.
};

inline constexpr goal not_run{.measured = false};
inline constexpr goal level{.ratio = 1};
inline constexpr goal kernel_bound{.ratio = 1, .bare_ratio = 0.95};
inline constexpr goal asleep{.ceiling = 1, .polling_ceiling = 3};

inline constexpr int every_rank = -1;

struct workload {
  std::string_view name;
  pattern kind;
  metric figure;
  std::size_t bytes = 8;    ///< Per message. Only messages that share a buffer may end in mid-word.
  std::size_t window = 1;   ///< Messages, or puts, per sender and iteration.
  bool one_buffer = false;  ///< The whole window uses the same memory, as in the OSU benchmarks.
  bool touched = false;     ///< Every buffer is written before its send and read after its receive.
  manner calls = manner::plain;
  crowd beside = crowd::none;
  std::size_t crowd_size = 0;
  int sender = every_rank;  ///< Data goes from each sender to the next rank.
  int ranks = 2;
  int threads = 1;          ///< Plain threads that communicate, per rank.
  int workers = 1;          ///< Threads that run tasks, per rank.
  bool under_asio = false;  ///< cofab is driven by nothing but `io_context::run()`.
  int cores = 0;            ///< Confines the job to this many cores; zero does not.
  std::chrono::milliseconds sample_time{4};
  std::size_t least_samples = 1;
  std::string_view rivals = "mpi";  ///< The league of peers in runner/contenders.py, if any.
  std::string_view baseline{};      ///< The workload on cofab itself that this one is set against.
  goal same_host{};
  goal tcp{};

  /// Whether the figure depends on, and is filed under, the time a cache line takes between cores.
  constexpr bool follows_hop() const {
    return ranks == 2 && figure != metric::cpu_share && figure != metric::wall_time;
  }

  constexpr bool sends(int rank) const { return sender == every_rank || sender == rank; }

  /// Whether rank 1 takes no part in the epochs of rank 0.
  constexpr bool passive_target() const {
    return family_of(kind) == family::windows && kind != pattern::pscw && kind != pattern::fence &&
           kind != pattern::put_notify;
  }

  /// Ranks beyond `ranks`, which only get in touch with those and then wait for the end.
  constexpr int bystanders() const {
    return beside == crowd::peers ? static_cast<int>(crowd_size) : 0;
  }

  /// Threads that communicate at once have a communicator each.
  constexpr std::size_t lanes() const {
    return threads > 1 ? static_cast<std::size_t>(threads) : 0;
  }

  constexpr std::size_t messages_per_iteration() const {
    return window * static_cast<std::size_t>(sender == every_rank ? ranks : 1);
  }
};

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

// clang-format off
inline constexpr std::array workloads{
    workload{.name = "latency_8", .kind = pattern::ring, .figure = metric::latency,
             .same_host = {.ratio = 2}, .tcp = kernel_bound},
    workload{.name = "latency_4k", .kind = pattern::ring, .figure = metric::latency,
             .bytes = 4 * kib,
             .same_host = {.ratio = 1.2}, .tcp = kernel_bound},
    workload{.name = "latency_64k", .kind = pattern::ring, .figure = metric::latency,
             .bytes = 64 * kib,
             .same_host = {.ratio = 1.2}, .tcp = {.ratio = 1.3}},
    workload{.name = "rate_8", .kind = pattern::stream, .figure = metric::rate,
             .window = 64, .sender = 0,
             .same_host = {.ratio = 3}, .tcp = {.ratio = 15}},
    workload{.name = "rate_8_bsend", .kind = pattern::stream, .figure = metric::rate,
             .window = 64, .calls = manner::buffered, .sender = 0,
             .same_host = {.ratio = 3}, .tcp = {.ratio = 15}},
    workload{.name = "bandwidth_1m", .kind = pattern::stream, .figure = metric::bandwidth,
             .bytes = mib, .window = 64, .one_buffer = true, .sender = 0,
             .same_host = {.ratio = 2}, .tcp = kernel_bound},
    workload{.name = "match_10k", .kind = pattern::match, .figure = metric::latency,
             .window = 10'000, .sender = 0,
             .same_host = {.ratio = 2}, .tcp = {.ratio = 20}},
    workload{.name = "rate_threads", .kind = pattern::threaded_stream, .figure = metric::rate,
             .window = 64, .sender = 0, .threads = 2, .cores = 2,
             .sample_time = std::chrono::milliseconds{40}, .rivals = "mpi-threads",
             .same_host = {.ratio = 3}, .tcp = {.ratio = 10}},
    workload{.name = "latency_8_asio", .kind = pattern::ring, .figure = metric::latency,
             .under_asio = true, .rivals = "", .baseline = "latency_8",
             .same_host = {.surcharge = 0.5}, .tcp = {.surcharge = 0.5}},
    workload{.name = "latency_8_workers", .kind = pattern::ring, .figure = metric::latency,
             .workers = 2, .rivals = "", .baseline = "latency_8"},
    workload{.name = "rate_8_workers", .kind = pattern::stream, .figure = metric::rate,
             .window = 64, .sender = 0, .workers = 2, .rivals = "", .baseline = "rate_8"},
    workload{.name = "latency_4k_touched", .kind = pattern::ring, .figure = metric::latency,
             .bytes = 4 * kib, .touched = true},
    workload{.name = "latency_64k_touched", .kind = pattern::ring, .figure = metric::latency,
             .bytes = 64 * kib, .touched = true},
    workload{.name = "bandwidth_1m_touched", .kind = pattern::stream, .figure = metric::bandwidth,
             .bytes = mib, .window = 64, .touched = true, .sender = 0},
    workload{.name = "idle_cpu", .kind = pattern::idle, .figure = metric::cpu_share,
             .sender = 1,
             .same_host = asleep, .tcp = asleep},
    workload{.name = "idle_cpu_workers", .kind = pattern::idle, .figure = metric::cpu_share,
             .sender = 1, .workers = 4, .rivals = "",
             .same_host = asleep, .tcp = asleep},
    workload{.name = "idle_cpu_asio", .kind = pattern::idle, .figure = metric::cpu_share,
             .sender = 1, .under_asio = true, .rivals = "",
             .same_host = asleep, .tcp = asleep},
    workload{.name = "pscw_1", .kind = pattern::pscw, .figure = metric::round_time,
             .same_host = {.ratio = 2}, .tcp = {.ratio = 2}},
    workload{.name = "pscw_64", .kind = pattern::pscw, .figure = metric::round_time,
             .window = 64,
             .same_host = {.ratio = 2}, .tcp = {.ratio = 2}},
    workload{.name = "pscw_64_touched", .kind = pattern::pscw, .figure = metric::round_time,
             .window = 64, .touched = true},
    workload{.name = "fence_8", .kind = pattern::fence, .figure = metric::round_time,
             .same_host = level, .tcp = level},
    workload{.name = "fence_1m", .kind = pattern::fence, .figure = metric::round_time,
             .bytes = mib,
             .same_host = level, .tcp = level},
    workload{.name = "lock_8", .kind = pattern::lock, .figure = metric::round_time,
             .sender = 0,
             .same_host = level, .tcp = level},
    workload{.name = "lock_1m", .kind = pattern::lock, .figure = metric::round_time,
             .bytes = mib, .sender = 0,
             .same_host = level, .tcp = level},
    workload{.name = "put_8", .kind = pattern::put, .figure = metric::round_time,
             .sender = 0,
             .same_host = level, .tcp = level},
    workload{.name = "put_1m", .kind = pattern::put, .figure = metric::round_time,
             .bytes = mib, .sender = 0,
             .same_host = level, .tcp = level},
    workload{.name = "get_8", .kind = pattern::get, .figure = metric::round_time,
             .sender = 1,
             .same_host = level, .tcp = level},
    workload{.name = "get_1m", .kind = pattern::get, .figure = metric::round_time,
             .bytes = mib, .sender = 1,
             .same_host = level, .tcp = level},
    workload{.name = "fetch_add_8", .kind = pattern::fetch_add, .figure = metric::round_time,
             .sender = 0,
             .same_host = level, .tcp = level},
    workload{.name = "accumulate_1m", .kind = pattern::accumulate, .figure = metric::round_time,
             .bytes = mib, .sender = 0,
             .same_host = level, .tcp = level},
    workload{.name = "barrier", .kind = pattern::barrier, .figure = metric::round_time,
             .bytes = 0,
             .same_host = level, .tcp = level},
    workload{.name = "broadcast_8", .kind = pattern::broadcast, .figure = metric::latency,
             .same_host = level, .tcp = level},
    workload{.name = "broadcast_4k", .kind = pattern::broadcast, .figure = metric::latency,
             .bytes = 4 * kib,
             .same_host = level, .tcp = level},
    workload{.name = "broadcast_1m", .kind = pattern::broadcast, .figure = metric::latency,
             .bytes = mib,
             .same_host = level, .tcp = level},
    workload{.name = "allreduce_8", .kind = pattern::allreduce, .figure = metric::round_time,
             .same_host = {.ratio = 2}, .tcp = level},
    workload{.name = "allreduce_1m", .kind = pattern::allreduce, .figure = metric::round_time,
             .bytes = mib,
             .same_host = {.ratio = 1.5}, .tcp = level},
    workload{.name = "alltoall_8", .kind = pattern::alltoall, .figure = metric::round_time,
             .same_host = level, .tcp = level},
    workload{.name = "alltoall_4k", .kind = pattern::alltoall, .figure = metric::round_time,
             .bytes = 4 * kib,
             .same_host = level, .tcp = level},
    workload{.name = "alltoall_1m", .kind = pattern::alltoall, .figure = metric::round_time,
             .bytes = mib,
             .same_host = level, .tcp = level},
    workload{.name = "yield", .kind = pattern::yield, .figure = metric::step_time,
             .bytes = 0, .ranks = 1, .rivals = "asio",
             .same_host = {.ratio = 10}, .tcp = not_run},
    workload{.name = "fork_join", .kind = pattern::fork_join, .figure = metric::run_time,
             .bytes = 0, .ranks = 1, .workers = 2, .cores = 2,
             .sample_time = std::chrono::milliseconds{50}, .rivals = "tbb",
             .same_host = {.ratio = 2}, .tcp = not_run},
    workload{.name = "token_ring", .kind = pattern::ring, .figure = metric::latency,
             .ranks = 8, .cores = 2, .sample_time = std::chrono::milliseconds{20},
             .same_host = {.ratio = 2}, .tcp = not_run},
    workload{.name = "startup_2", .kind = pattern::none, .figure = metric::wall_time,
             .same_host = {.ratio = 5}, .tcp = not_run},
    workload{.name = "startup_32", .kind = pattern::none, .figure = metric::wall_time,
             .ranks = 32,
             .same_host = {.ratio = 5}, .tcp = not_run},
};
// clang-format on

inline constexpr std::chrono::milliseconds idle_time{250};

inline constexpr int fibonacci_index = 32;

inline void check_fibonacci(int result) {
  if (result != 2'178'309) {
    throw std::runtime_error("fork_join computed a wrong number");
  }
}

// `match` uses the tags below its window. MPI promises none above 32767.
inline constexpr int data_tag = 32'000;
inline constexpr int go_tag = 32'001;
inline constexpr int ack_tag = 32'002;
// A crowd uses the tags below its size.

/// The numbers below `count`, in a scrambled order that is the same on every run and side.
inline std::vector<std::size_t> scrambled(std::size_t count) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), std::size_t{0});
  std::shuffle(order.begin(), order.end(), std::mt19937_64{count});
  return order;
}

}  // namespace bench
