// The sweep: each operation over many sizes, and beside a growing crowd of idle things.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <deque>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "workloads.hpp"

namespace bench {

/// Every point of every series. The point of `ring` at 100 bytes is named `ring@100`.
class sweep {
 public:
  static std::span<const workload> points() {
    static const sweep all;
    return all.points_;
  }

 private:
  // Neighbours lie on both sides of a threshold of the protocol.
  static constexpr auto fine_sizes = std::to_array<std::size_t>(
      {0,        1,      8,           9,        41,           100,       232,
       233,      496,    497,         2000,     4 * kib,      8191,      8 * kib,
       16 * kib, 16'500, 40'000,      64 * kib, 64 * kib + 1, 128 * kib, 128 * kib + 1,
       300'001,  mib,    4 * mib + 1, 64 * mib});
  static constexpr auto word_sizes = std::to_array<std::size_t>(
      {0, 8, 104, 1000, 4 * kib, 16'000, 16'008, 64 * kib, 128 * kib + 8, mib, 64 * mib});

  sweep() {
    const auto ring = [](std::string_view series) {
      return workload{.name = series, .kind = pattern::ring, .figure = metric::latency};
    };
    over_sizes(ring("ring"), fine_sizes);
    over_sizes({.name = "stream",
                .kind = pattern::stream,
                .figure = metric::latency,
                .window = 64,
                .one_buffer = true,
                .sender = 0},
               fine_sizes);
    vary(ring("ring_touched"), &workload::touched, true);
    vary(ring("ring_workers"), &workload::workers, 2);
    vary(ring("ring_asio"), &workload::under_asio, true);
    vary(ring("ring_block_on"), &workload::calls, manner::blocking);
    vary(ring("ring_late"), &workload::calls, manner::probed);
    vary(ring("ring_wildcard"), &workload::calls, manner::wildcard);
    vary(ring("ring_unsized"), &workload::calls, manner::unsized);
    vary(ring("ring_ssend"), &workload::calls, manner::synchronous);
    vary(ring("ring_bsend"), &workload::calls, manner::buffered);
    vary(ring("ring_persistent"), &workload::calls, manner::persistent);

    const auto operation = [&](std::string_view series, pattern kind, int sender = every_rank) {
      over_sizes({.name = series, .kind = kind, .figure = metric::round_time, .sender = sender},
                 word_sizes);
    };
    operation("pscw", pattern::pscw);
    operation("fence", pattern::fence);
    operation("lock", pattern::lock, 0);
    operation("put", pattern::put, 0);
    operation("get", pattern::get, 1);
    operation("accumulate", pattern::accumulate, 0);
    operation("put_notify", pattern::put_notify);
    operation("broadcast", pattern::broadcast);
    operation("reduce", pattern::reduce);
    operation("gather", pattern::gather);
    operation("scatter", pattern::scatter);
    operation("allreduce", pattern::allreduce);
    operation("scan", pattern::scan);
    operation("allgather", pattern::allgather);
    operation("alltoall", pattern::alltoall);

    over_crowds(ring("beside_receives"), crowd::receives, {0, 10, 1000, 20'000});
    over_crowds(ring("beside_messages"), crowd::messages, {0, 10, 100, 5000});
    over_crowds(ring("beside_communicators"), crowd::communicators, {0, 10, 100, 1000});
    workload lone = ring("beside_timers");
    lone.rivals = "";
    over_crowds(lone, crowd::timers, {0, 10, 1000, 20'000});
    lone.name = "beside_peers";  // Those of MPI would spin, and leave the pair no core.
    over_crowds(lone, crowd::peers, {1, 6, 62});
  }

  template <class T>
  void vary(workload series, T workload::* field, T value) {
    series.*field = value;
    over_sizes(series, word_sizes);
  }

  void over_sizes(const workload& series, std::span<const std::size_t> sizes) {
    for (const std::size_t bytes : sizes) {
      workload& point = add(series, bytes);
      point.bytes = bytes;
      point.window = std::clamp<std::size_t>(64 * mib / (bytes + 1), 1, series.window);
    }
  }

  void over_crowds(const workload& series, crowd idle, std::initializer_list<std::size_t> counts) {
    for (const std::size_t count : counts) {
      workload& point = add(series, count);
      point.beside = idle;
      point.crowd_size = count;
    }
  }

  workload& add(const workload& series, std::size_t position) {
    workload& point = points_.emplace_back(series);
    point.name = names_.emplace_back(std::string(series.name) + '@' + std::to_string(position));
    point.sample_time = std::chrono::milliseconds{1};
    point.least_samples = 3;
    return point;
  }

  std::deque<std::string> names_;
  std::vector<workload> points_;
};

/// The rows of the table, and then the points of the sweep.
inline std::vector<workload> every_workload() {
  std::vector<workload> all(workloads.begin(), workloads.end());
  all.insert(all.end(), sweep::points().begin(), sweep::points().end());
  return all;
}

}  // namespace bench
