// A page that all ranks map, so that they can coordinate without the library under test.
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <system_error>
#include <type_traits>
#include <utility>

namespace bench {

using clock = std::chrono::steady_clock;

/// While it lives, a thread that may use several processors stays on the one with this index.
class pin {
 public:
  explicit pin(int index) {
    if (::sched_getaffinity(0, sizeof(allowed_), &allowed_) != 0 || CPU_COUNT(&allowed_) < 2) {
      return;
    }
    for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed_) && index-- == 0) {
        cpu_set_t one{};
        CPU_SET(cpu, &one);
        pinned_ = ::sched_setaffinity(0, sizeof(one), &one) == 0;
        return;
      }
    }
  }

  pin(const pin&) = delete;
  pin& operator=(const pin&) = delete;

  ~pin() {
    if (pinned_) {
      ::sched_setaffinity(0, sizeof(allowed_), &allowed_);
    }
  }

 private:
  cpu_set_t allowed_{};
  bool pinned_ = false;
};

class board {
 public:
  /// For a side whose launcher does not number the ranks.
  static constexpr int any_rank = -1;

  /// Collective. The board is a file in `directory` until every rank has mapped it.
  /// `poll` runs during waits, since MPI and libfabric may owe a peer work after a send completes.
  board(const std::string& directory, int rank, int ranks, std::function<void()> poll = {})
      : ranks_(ranks), poll_(std::move(poll)) {
    const std::string path = directory + "/cofab-bench.board";
    page_ = map(path);
    rank_ = rank == any_rank ? page_->claimed.fetch_add(1) : rank;
    meet();
    if (rank_ == 0) {
      ::unlink(path.c_str());
    }
  }

  board(const board&) = delete;
  board& operator=(const board&) = delete;
  ~board() { ::munmap(page_, sizeof(page)); }

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }

  /// A barrier.
  void meet() {
    const std::uint64_t everyone = ++meetings_ * static_cast<std::uint64_t>(ranks_);
    page_->arrivals.fetch_add(1);
    while (page_->arrivals.load() < everyone) {
      if (poll_) {
        poll_();
      }
      ::sched_yield();
    }
  }

  /// Collective: gives every rank the value of `root`.
  template <typename T>
  T broadcast(int root, T value) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= sizeof(page::posted));
    if (rank_ == root) {
      std::memcpy(page_->posted.data(), &value, sizeof(T));
    }
    meet();
    std::memcpy(&value, page_->posted.data(), sizeof(T));
    meet();
    return value;
  }

  /// Collective, for two ranks: the microseconds that a cache line takes from one to the other.
  double time_hop() {
    const pin apart(rank_);  // Unbound ranks may be on the same core.
    constexpr int round_trips = 50;
    std::array<double, 5> batches{};
    for (double& hop : batches) {
      const auto start = clock::now();
      for (int i = 0; i < round_trips; ++i) {
        bounce();
      }
      hop = std::chrono::duration<double, std::micro>(clock::now() - start).count();
      hop /= 2 * round_trips;
    }
    // The median sheds interrupts, and the first batch, which waits for the other rank.
    std::ranges::sort(batches);
    return batches[batches.size() / 2];
  }

 private:
  // Two lines apart, because neighbouring lines are prefetched in pairs.
  struct page {
    alignas(128) std::atomic<std::uint64_t> ball;
    alignas(128) std::atomic<std::uint64_t> arrivals;
    std::atomic<int> claimed;
    std::array<std::byte, 128> posted;
  };

  static page* map(const std::string& path) {
    const int file = ::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0) {
      throw std::system_error(errno, std::generic_category(), "cannot open " + path);
    }
    void* memory = MAP_FAILED;
    if (::ftruncate(file, sizeof(page)) == 0) {
      memory = ::mmap(nullptr, sizeof(page), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    const int failure = errno;
    ::close(file);
    if (memory == MAP_FAILED) {
      throw std::system_error(failure, std::generic_category(), "cannot map " + path);
    }
    return static_cast<page*>(memory);
  }

  void bounce() {
    if (rank_ == 0) {
      page_->ball.store(bounces_ + 1, std::memory_order_release);
      await_ball(bounces_ + 2);
    } else {
      await_ball(bounces_ + 1);
      page_->ball.store(bounces_ + 2, std::memory_order_release);
    }
    bounces_ += 2;
  }

  void await_ball(std::uint64_t value) const {
    constexpr int patience = 100'000;  // Exceeded only if the other rank is off its core.
    for (int spins = 1; page_->ball.load(std::memory_order_acquire) != value; ++spins) {
      if (spins == patience) {
        ::sched_yield();
        spins = 0;
      }
    }
  }

  page* page_ = nullptr;
  int rank_ = 0;
  int ranks_;
  std::uint64_t meetings_ = 0;
  std::uint64_t bounces_ = 0;
  std::function<void()> poll_;
};

}  // namespace bench
