// The one-sided workloads.
#pragma once

#include <cofab/cofab.hpp>

#include <cstddef>

#include "../common/sampler.hpp"

namespace bench::cofab_side {

using window = cofab::window<word>;
using lock_epoch = cofab::lock_epoch<word>;

inline int peer_of(const bench::trial& trial) { return 1 - trial.rank(); }

inline cofab::task<> pscw(window& win, bench::trial& trial) {
  payload& data = trial.data();
  const std::size_t puts = trial.work().window;
  const std::size_t words = data.out().size();
  const int peer = peer_of(trial);
  const cofab::group peers{peer};
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    data.produce();
    auto exposure = co_await win.post(peers);
    auto access = co_await win.start(peers);
    for (std::size_t i = 0; i < puts; ++i) {
      co_await access.put(peer, i * words, data.out(i));
    }
    co_await access.complete();
    co_await exposure.wait();
    data.consume();
  }
}

inline cofab::task<> fence(window& win, bench::trial& trial) {
  const int peer = peer_of(trial);
  trial.pause_clock();
  auto epoch = co_await win.fence();
  trial.resume_clock();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    co_await epoch.put(peer, 0, trial.data().out());
    co_await epoch.next();
  }
  trial.pause_clock();
  co_await epoch.close();
}

inline cofab::task<> lock(window& win, bench::trial& trial) {
  const int peer = peer_of(trial);
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    auto epoch = co_await win.lock(peer, cofab::lock_mode::exclusive);
    co_await epoch.put(peer, 0, trial.data().out());
    co_await epoch.unlock();
  }
}

inline cofab::task<> put(lock_epoch& epoch, bench::trial& trial) {
  const int peer = peer_of(trial);
  const auto out = trial.data().out();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    co_await epoch.put(peer, 0, out);
    co_await epoch.flush();
  }
}

inline cofab::task<> get(lock_epoch& epoch, bench::trial& trial) {
  const int peer = peer_of(trial);
  const auto in = trial.data().in();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    co_await epoch.get(peer, 0, in);
    co_await epoch.flush();
  }
}

inline cofab::task<> accumulate(lock_epoch& epoch, bench::trial& trial) {
  const int peer = peer_of(trial);
  const auto out = trial.data().out();
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    co_await epoch.accumulate(peer, 0, out, cofab::sum);
    co_await epoch.flush();
  }
}

inline cofab::task<> fetch_add(lock_epoch& epoch, bench::trial& trial) {
  const int peer = peer_of(trial);
  const word value = trial.data().out().front();
  word total = 0;
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    const word old = co_await epoch.fetch_add(peer, 0, value);
    total += old;
  }
  trial.data().check_fetched(total, trial.iterations());
}

inline cofab::task<> put_notify(window& win, bench::trial& trial) {
  const int peer = peer_of(trial);
  const cofab::tag landed{bench::data_tag};
  trial.pause_clock();
  auto epoch = co_await win.lock(peer, cofab::lock_mode::shared);
  trial.resume_clock();
  for (std::size_t step = 0; step < 2 * trial.iterations(); ++step) {
    if (step % 2 == static_cast<std::size_t>(trial.rank())) {
      co_await epoch.put_notify(peer, 0, trial.data().out(), landed);
    } else {
      co_await win.wait_notify(peer, landed);
    }
  }
  trial.pause_clock();
  co_await epoch.unlock();
}

/// Rank 0 runs `loop` inside one lock epoch, which opens and closes off the clock.
inline cofab::task<> under_lock(window& win, bench::trial& trial,
                                cofab::task<> (*loop)(lock_epoch&, bench::trial&)) {
  trial.pause_clock();
  auto epoch = co_await win.lock(peer_of(trial), cofab::lock_mode::exclusive);
  trial.resume_clock();
  co_await loop(epoch, trial);
  trial.pause_clock();
  co_await epoch.unlock();
}

inline cofab::task<> window_pass(window& win, bench::trial& trial) {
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

inline void sample_windows(cofab::runtime& rt, bench::trial& trial) {
  const cofab::comm world = rt.world();
  window win = rt.block_on(window::allocate(world, trial.data().words()));
  trial.data().expose_in(win.local());
  while (trial.next()) {
    if (trial.rank() == 0 || !trial.work().passive_target()) {
      rt.block_on(window_pass(win, trial));
    }
    trial.pause_clock();
    rt.block_on(world.barrier());  // A passive target spends the pass here, making progress.
  }
  rt.block_on(win.close());
}

}  // namespace bench::cofab_side
