// The workloads that send and receive.
#pragma once

#include <cofab/cofab.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "../common/sampler.hpp"
#include "../common/threads.hpp"

namespace bench::cofab_side {

inline constexpr cofab::tag data_tag{bench::data_tag};
inline constexpr cofab::tag go_tag{bench::go_tag};
inline constexpr cofab::tag ack_tag{bench::ack_tag};

inline cofab::task<> ring(cofab::comm world, bench::trial& trial) {
  payload& data = trial.data();
  const int size = trial.work().ranks;
  const int next = (world.rank() + 1) % size;
  const int previous = (world.rank() + size - 1) % size;
  if (world.rank() == 0) {
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      data.produce();
      co_await world.send(next, data_tag, data.outgoing());
      co_await world.recv(previous, data_tag, data.incoming());
      data.consume();
    }
  } else {
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      co_await world.recv(previous, data_tag, data.incoming());
      data.consume();
      data.produce();
      co_await world.send(next, data_tag, data.outgoing());
    }
  }
}

/// Ping-pong through the other ways to send and receive.
inline cofab::task<> varied_ring(cofab::comm world, bench::trial& trial) {
  const manner calls = trial.work().calls;
  const int other = 1 - world.rank();
  const auto out = trial.data().outgoing();
  const auto in = trial.data().incoming();
  auto sender = world.persistent_send(other, data_tag, out);
  auto receiver = world.persistent_recv(other, data_tag, in);
  cofab::message latest;
  for (std::size_t step = 0; step < 2 * trial.iterations(); ++step) {
    const bool sending = step % 2 == static_cast<std::size_t>(world.rank());
    if (calls == manner::persistent && sending) {
      co_await sender;
    } else if (calls == manner::persistent) {
      co_await receiver;
    } else if (calls == manner::synchronous && sending) {
      co_await world.ssend(other, data_tag, out);
    } else if (calls == manner::buffered && sending) {
      co_await world.bsend(other, data_tag, out);
    } else if (sending) {
      co_await world.send(other, data_tag, out);
    } else if (calls == manner::wildcard) {
      co_await world.recv(cofab::any_source, cofab::any_tag, in);
    } else if (calls == manner::unsized) {
      latest = co_await world.recv(other, data_tag);
    } else {
      if (calls == manner::probed) {
        co_await world.probe(other, data_tag);
      }
      co_await world.recv(other, data_tag, in);
    }
  }
  co_await world.flush();
  trial.pause_clock();
  std::ranges::copy(latest.bytes(), in.begin());
}

inline void blocking_ring(cofab::runtime& rt, bench::trial& trial) {
  const cofab::comm world = rt.world();
  const int other = 1 - world.rank();
  for (std::size_t step = 0; step < 2 * trial.iterations(); ++step) {
    if (step % 2 == static_cast<std::size_t>(world.rank())) {
      rt.block_on(world.send(other, data_tag, trial.data().outgoing()));
    } else {
      rt.block_on(world.recv(other, data_tag, trial.data().incoming()));
    }
  }
}

/// Ping-pong beside a crowd, which is gathered and dismissed off the clock.
inline cofab::task<> crowded_ring(cofab::scope& waiting, cofab::comm world, bench::trial& trial) {
  trial.pause_clock();
  const crowd beside = trial.work().beside;
  const std::size_t count = trial.work().crowd_size;
  const int other = 1 - world.rank();
  word unused = 0;
  std::vector<cofab::comm> others;
  for (std::size_t i = 0; i < count; ++i) {
    if (beside == crowd::receives) {
      waiting.spawn(world.recv(other, cofab::tag{i}));
    } else if (beside == crowd::messages) {
      co_await world.send(other, cofab::tag{i}, unused);
    } else if (beside == crowd::communicators) {
      others.push_back(co_await world.dup());
      waiting.spawn(others.back().recv(other, data_tag));
    } else {
      waiting.spawn(cofab::sleep_for(std::chrono::hours(1)));
    }
  }
  co_await cofab::yield();
  co_await world.barrier();
  trial.resume_clock();
  co_await ring(world, trial);
  trial.pause_clock();
  for (std::size_t i = 0; beside == crowd::messages && i < count; ++i) {
    co_await world.recv(other, cofab::tag{i}, unused);
  }
  waiting.cancel();
}

inline void ring_pass(cofab::runtime& rt, bench::trial& trial) {
  const workload& work = trial.work();
  if (work.beside != crowd::none && work.beside != crowd::peers) {
    rt.block_on(cofab::with_scope(crowded_ring, rt.world(), std::ref(trial)));
  } else if (work.calls == manner::blocking) {
    blocking_ring(rt, trial);
  } else {
    rt.block_on((work.calls == manner::plain ? ring : varied_ring)(rt.world(), trial));
  }
}

inline auto send_window(const cofab::comm& comm, payload& data, std::size_t window,
                        std::vector<cofab::send_op>& sends) {
  for (std::size_t i = 0; i < window; ++i) {
    sends.push_back(comm.send(1, data_tag, data.outgoing(i)));
  }
  return cofab::when_all(sends);
}

inline auto receive_window(const cofab::comm& comm, payload& data, std::size_t window,
                           std::vector<cofab::recv_op>& receives) {
  for (std::size_t i = 0; i < window; ++i) {
    receives.push_back(comm.recv(0, data_tag, data.incoming(i)));
  }
  return cofab::when_all(receives);
}

inline cofab::task<> stream(cofab::comm world, bench::trial& trial) {
  payload& data = trial.data();
  const std::size_t window = trial.work().window;
  std::uint32_t signal = 0;
  if (world.rank() == 0) {
    const bool buffered = trial.work().calls == manner::buffered;
    std::vector<cofab::send_op> sends;
    sends.reserve(window);
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      data.produce();
      if (buffered) {
        for (std::size_t i = 0; i < window; ++i) {
          co_await world.bsend(1, data_tag, data.outgoing(i));
        }
      } else {
        co_await send_window(world, data, window, sends);
      }
      co_await world.recv(1, ack_tag, signal);
    }
  } else {
    std::vector<cofab::recv_op> receives;
    receives.reserve(window);
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      co_await receive_window(world, data, window, receives);
      data.consume();
      co_await world.send(0, ack_tag, signal);
    }
  }
}

inline void threaded_stream(cofab::runtime& rt, bench::trial& trial,
                            std::span<const cofab::comm> lanes) {
  stream_on_threads(trial, [&](std::size_t thread, const std::atomic<reply>& next) {
    const cofab::comm& lane = lanes[thread];
    payload& data = trial.data(thread);
    const std::size_t window = trial.work().window;
    std::vector<cofab::send_op> sends;
    std::vector<cofab::recv_op> receives;
    std::size_t windows = 0;
    for (auto reply = reply::go_on; reply == reply::go_on; ++windows) {
      if (trial.rank() == 0) {
        rt.block_on(send_window(lane, data, window, sends));
        rt.block_on(lane.recv(1, ack_tag, reply));
      } else {
        rt.block_on(receive_window(lane, data, window, receives));
        reply = next;
        rt.block_on(lane.send(0, ack_tag, reply));
      }
    }
    return windows;
  });
}

inline cofab::task<> match(cofab::comm world, bench::trial& trial) {
  payload& data = trial.data();
  const std::size_t window = trial.work().window;
  std::uint32_t signal = 0;
  if (world.rank() == 0) {
    trial.pause_clock();
    const std::vector<std::size_t> order = scrambled(window);
    std::vector<cofab::send_op> sends;
    sends.reserve(window);
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      co_await world.recv(1, go_tag, signal);
      trial.resume_clock();
      for (const std::size_t i : order) {
        sends.push_back(world.send(1, cofab::tag{i}, data.out(i)));
      }
      co_await cofab::when_all(sends);
      co_await world.recv(1, ack_tag, signal);
      trial.pause_clock();
    }
  } else {
    std::vector<cofab::recv_op> receives;
    receives.reserve(window);
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      for (std::size_t i = 0; i < window; ++i) {
        receives.push_back(world.recv(0, cofab::tag{i}, data.in(i)));
      }
      // Arguments start in order, so every receive is posted before the go signal leaves.
      co_await cofab::when_all(cofab::when_all(receives), world.send(0, go_tag, signal));
      co_await world.send(0, ack_tag, signal);
    }
  }
}

inline cofab::task<> idle(cofab::comm world, bench::trial& trial) {
  payload& data = trial.data();
  if (world.rank() == 0) {
    co_await world.recv(1, data_tag, data.incoming());
  } else {
    co_await cofab::sleep_for(idle_time);
    co_await world.send(0, data_tag, data.outgoing());
  }
}

inline void message_pass(cofab::runtime& rt, bench::trial& trial,
                         std::span<const cofab::comm> lanes) {
  switch (trial.work().kind) {
    case pattern::ring:
      return ring_pass(rt, trial);
    case pattern::stream:
      return rt.block_on(stream(rt.world(), trial));
    case pattern::match:
      return rt.block_on(match(rt.world(), trial));
    case pattern::idle:
      return rt.block_on(idle(rt.world(), trial));
    case pattern::threaded_stream:
      return threaded_stream(rt, trial, lanes);
    default:
      throw unsupported(trial.work());
  }
}

inline void sample_messages(cofab::runtime& rt, bench::trial& trial) {
  std::vector<cofab::comm> lanes(trial.work().lanes());
  for (cofab::comm& lane : lanes) {
    lane = rt.block_on(rt.world().dup());
  }
  while (trial.next()) {
    message_pass(rt, trial, lanes);
  }
}

}  // namespace bench::cofab_side
