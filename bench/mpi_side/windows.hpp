// The one-sided workloads.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <span>

#include "../common/sampler.hpp"
#include "words.hpp"

namespace bench::mpi_side {

/// A window for one workload, with every hint that is true of it, and the other rank as a group.
class window {
 public:
  explicit window(bench::trial& trial) : peer_(1 - trial.rank()) {
    // Small windows may be laid end to end, where they would share a cache line.
    const std::size_t bytes = std::max(trial.data().words() * sizeof(word), 4 * kib);
    MPI_Info info = hints(trial.work());
    word* base = nullptr;
    MPI_Win_allocate(static_cast<MPI_Aint>(bytes), sizeof(word), info, MPI_COMM_WORLD,
                     static_cast<void*>(&base), &handle_);
    MPI_Info_free(&info);
    trial.data().expose_in({base, trial.data().words()});

    MPI_Group everyone = MPI_GROUP_NULL;
    MPI_Win_get_group(handle_, &everyone);
    MPI_Group_incl(everyone, 1, &peer_, &peers_);
    MPI_Group_free(&everyone);
  }

  /// Collective, and so not a destructor: a rank that fails must not wait for the other.
  void close() {
    MPI_Group_free(&peers_);
    MPI_Win_free(&handle_);
  }

  MPI_Win handle() const { return handle_; }
  int peer() const { return peer_; }
  MPI_Group peers() const { return peers_; }

  void put(std::size_t offset, std::span<const word> data) const {
    MPI_Put(data.data(), count(data), MPI_UINT64_T, peer_, static_cast<MPI_Aint>(offset),
            count(data), MPI_UINT64_T, handle_);
  }

 private:
  static MPI_Info hints(const workload& work) {
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    const bool locks = work.passive_target() || work.kind == pattern::put_notify;
    MPI_Info_set(info, "no_locks", locks ? "false" : "true");
    MPI_Info_set(info, "same_size", "true");
    MPI_Info_set(info, "same_disp_unit", "true");
    MPI_Info_set(info, "alloc_shared_noncontig", "true");
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "4096");
    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Info_set(info, "accumulate_ops", "same_op");
    if (work.kind == pattern::fetch_add) {
      // These let Open MPI, and MPICH, use the network's atomics.
      MPI_Info_set(info, "acc_single_intrinsic", "true");
      MPI_Info_set(info, "which_accumulate_ops", "sum");
      MPI_Info_set(info, "accumulate_noncontig_dtype", "false");
      MPI_Info_set(info, "accumulate_max_bytes", "8");
    }
    return info;
  }

  int peer_;
  MPI_Win handle_ = MPI_WIN_NULL;
  MPI_Group peers_ = MPI_GROUP_NULL;
};

inline void pscw(const window& win, bench::trial& trial) {
  payload& data = trial.data();
  const std::size_t puts = trial.work().window;
  const std::size_t words = data.out().size();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    data.produce();
    // MPI_MODE_NOCHECK would be a lie: only the post says that the target is ready.
    MPI_Win_post(win.peers(), MPI_MODE_NOSTORE, win.handle());
    MPI_Win_start(win.peers(), 0, win.handle());
    for (std::size_t i = 0; i < puts; ++i) {
      win.put(i * words, data.out(i));
    }
    MPI_Win_complete(win.handle());
    MPI_Win_wait(win.handle());
    data.consume();
  }
}

inline void fence(const window& win, bench::trial& trial) {
  trial.pause_clock();
  MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOPRECEDE, win.handle());
  trial.resume_clock();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    win.put(0, trial.data().out());
    MPI_Win_fence(MPI_MODE_NOSTORE, win.handle());
  }
  trial.pause_clock();
  MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOSUCCEED, win.handle());
}

inline void lock(const window& win, bench::trial& trial) {
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    // MPI_MODE_NOCHECK would skip the lock that this row is about.
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, win.peer(), 0, win.handle());
    win.put(0, trial.data().out());
    MPI_Win_unlock(win.peer(), win.handle());
  }
}

inline void put(const window& win, bench::trial& trial) {
  const auto out = trial.data().out();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    win.put(0, out);
    MPI_Win_flush(win.peer(), win.handle());
  }
}

inline void get(const window& win, bench::trial& trial) {
  const auto in = trial.data().in();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    MPI_Get(in.data(), count(in), MPI_UINT64_T, win.peer(), 0, count(in), MPI_UINT64_T,
            win.handle());
    MPI_Win_flush_local(win.peer(), win.handle());
  }
}

inline void accumulate(const window& win, bench::trial& trial) {
  const auto out = trial.data().out();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    MPI_Accumulate(out.data(), count(out), MPI_UINT64_T, win.peer(), 0, count(out), MPI_UINT64_T,
                   MPI_SUM, win.handle());
    MPI_Win_flush(win.peer(), win.handle());
  }
}

inline void fetch_add(const window& win, bench::trial& trial) {
  const word value = trial.data().out().front();
  word total = 0;
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    word old = 0;
    MPI_Fetch_and_op(&value, &old, MPI_UINT64_T, win.peer(), 0, MPI_SUM, win.handle());
    MPI_Win_flush_local(win.peer(), win.handle());
    total += old;
  }
  trial.data().check_fetched(total, trial.iterations());
}

/// MPI has no notified put, so a message follows the flush.
inline void put_notify(const window& win, bench::trial& trial) {
  trial.pause_clock();
  MPI_Win_lock(MPI_LOCK_SHARED, win.peer(), 0, win.handle());
  trial.resume_clock();
  for (std::size_t step = 0; step < 2 * trial.iterations(); ++step) {
    if (step % 2 == static_cast<std::size_t>(trial.rank())) {
      win.put(0, trial.data().out());
      MPI_Win_flush(win.peer(), win.handle());
      MPI_Send(nullptr, 0, MPI_BYTE, win.peer(), data_tag, MPI_COMM_WORLD);
    } else {
      MPI_Recv(nullptr, 0, MPI_BYTE, win.peer(), data_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }
  trial.pause_clock();
  MPI_Win_unlock(win.peer(), win.handle());
}

/// Rank 0 runs `loop` inside one lock epoch, which opens and closes off the clock.
inline void under_lock(const window& win, bench::trial& trial,
                       void (*loop)(const window&, bench::trial&)) {
  trial.pause_clock();
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, win.peer(), 0, win.handle());
  trial.resume_clock();
  loop(win, trial);
  trial.pause_clock();
  MPI_Win_unlock(win.peer(), win.handle());
}

inline void window_pass(const window& win, bench::trial& trial) {
  switch (trial.work().kind) {
    case pattern::pscw:
      return pscw(win, trial);
    case pattern::fence:
      return fence(win, trial);
    case pattern::lock:
      return lock(win, trial);
    case pattern::put:
      return under_lock(win, trial, put);
    case pattern::get:
      return under_lock(win, trial, get);
    case pattern::accumulate:
      return under_lock(win, trial, accumulate);
    case pattern::fetch_add:
      return under_lock(win, trial, fetch_add);
    case pattern::put_notify:
      return put_notify(win, trial);
    default:
      throw unsupported(trial.work());
  }
}

inline void sample_windows(bench::trial& trial) {
  window win(trial);
  while (trial.next()) {
    if (trial.rank() == 0 || !trial.work().passive_target()) {
      window_pass(win, trial);
    }
    trial.pause_clock();
    MPI_Barrier(MPI_COMM_WORLD);  // A passive target spends the pass here, making progress.
  }
  win.close();
}

}  // namespace bench::mpi_side
