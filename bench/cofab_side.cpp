// The workloads on cofab. mpi_side.cpp holds their twins, function for function.

#include <cofab/cofab.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <span>
#include <vector>

#include "cofab_under_asio.hpp"
#include "common/sampler.hpp"
#include "common/threads.hpp"

namespace {

constexpr cofab::tag data_tag{bench::data_tag};
constexpr cofab::tag go_tag{bench::go_tag};
constexpr cofab::tag ack_tag{bench::ack_tag};

cofab::task<> ring(cofab::comm world, bench::trial& trial) {
  bench::payload& data = trial.data();
  const int next = (world.rank() + 1) % world.size();
  const int previous = (world.rank() + world.size() - 1) % world.size();
  if (world.rank() == 0) {
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      data.produce();
      co_await world.send(next, data_tag, data.out());
      co_await world.recv(previous, data_tag, data.in());
      data.consume();
    }
  } else {
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      co_await world.recv(previous, data_tag, data.in());
      data.consume();
      data.produce();
      co_await world.send(next, data_tag, data.out());
    }
  }
}

auto send_window(const cofab::comm& comm, bench::payload& data, std::size_t window,
                 std::vector<cofab::send_op>& sends) {
  for (std::size_t i = 0; i < window; ++i) {
    sends.push_back(comm.send(1, data_tag, data.out(i)));
  }
  return cofab::when_all(sends);
}

auto receive_window(const cofab::comm& comm, bench::payload& data, std::size_t window,
                    std::vector<cofab::recv_op>& receives) {
  for (std::size_t i = 0; i < window; ++i) {
    receives.push_back(comm.recv(0, data_tag, data.in(i)));
  }
  return cofab::when_all(receives);
}

cofab::task<> stream(cofab::comm world, bench::trial& trial) {
  bench::payload& data = trial.data();
  const std::size_t window = trial.work().window;
  std::uint32_t signal = 0;
  if (world.rank() == 0) {
    std::vector<cofab::send_op> sends;
    sends.reserve(window);
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      data.produce();
      co_await send_window(world, data, window, sends);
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

void threaded_stream(cofab::runtime& rt, bench::trial& trial, std::span<const cofab::comm> lanes) {
  bench::stream_on_threads(trial, [&](std::size_t thread, const std::atomic<bench::reply>& next) {
    const cofab::comm& lane = lanes[thread];
    bench::payload& data = trial.data(thread);
    const std::size_t window = trial.work().window;
    std::vector<cofab::send_op> sends;
    std::vector<cofab::recv_op> receives;
    std::size_t windows = 0;
    for (auto reply = bench::reply::go_on; reply == bench::reply::go_on; ++windows) {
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

cofab::task<> match(cofab::comm world, bench::trial& trial) {
  bench::payload& data = trial.data();
  const std::size_t window = trial.work().window;
  std::uint32_t signal = 0;
  if (world.rank() == 0) {
    trial.pause_clock();
    const std::vector<std::size_t> order = bench::scrambled(window);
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

cofab::task<> idle(cofab::comm world, bench::trial& trial) {
  bench::payload& data = trial.data();
  if (world.rank() == 0) {
    co_await world.recv(1, data_tag, data.in());
  } else {
    co_await cofab::sleep_for(bench::idle_time);
    co_await world.send(0, data_tag, data.out());
  }
}

cofab::task<> yield(bench::trial& trial) {
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    co_await cofab::yield();
  }
}

cofab::task<int> fibonacci(int n) {
  if (n < 2) {
    co_return n;
  }
  const auto halves = co_await cofab::when_all(fibonacci(n - 1), fibonacci(n - 2));
  co_return std::get<0>(halves) + std::get<1>(halves);
}

cofab::task<> fork_join(bench::trial& trial) {
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    bench::check_fibonacci(co_await fibonacci(bench::fibonacci_index));
  }
}

void run_pass(cofab::runtime& rt, bench::trial& trial, std::span<const cofab::comm> lanes) {
  switch (trial.work().kind) {
    case bench::pattern::ring:
      return rt.block_on(ring(rt.world(), trial));
    case bench::pattern::stream:
      return rt.block_on(stream(rt.world(), trial));
    case bench::pattern::match:
      return rt.block_on(match(rt.world(), trial));
    case bench::pattern::idle:
      return rt.block_on(idle(rt.world(), trial));
    case bench::pattern::threaded_stream:
      return threaded_stream(rt, trial, lanes);
    case bench::pattern::yield:
      return rt.block_on(yield(trial));
    case bench::pattern::fork_join:
      return rt.block_on(fork_join(trial));
    case bench::pattern::none:
      break;
  }
  throw bench::unsupported(trial.work());
}

void take_samples(cofab::runtime& rt, const bench::plan& plan) {
  const cofab::comm world = rt.world();
  std::vector<cofab::comm> lanes(plan.threads() > 1 ? static_cast<std::size_t>(plan.threads()) : 0);
  for (cofab::comm& lane : lanes) {
    lane = rt.block_on(world.dup());
  }
  bench::asio_host server(rt);
  bench::board board(plan.directory, world.rank(), world.size());
  bench::take_samples(plan, board, [&](bench::trial& trial) {
    if (trial.work().under_asio) {
      server.run_pass(trial);
    } else {
      run_pass(rt, trial, lanes);
    }
  });
}

}  // namespace

int main(int argc, char** argv) {
  std::optional<cofab::runtime> rt;
  const int status = bench::run_side(argc, argv, [&](const bench::plan& plan) {
    cofab::options settings;
    if (plan.workers() > 1) {
      settings.workers = plan.workers();
    }
    rt.emplace(settings);
    rt->block_on(rt->world().barrier());
    if (!plan.work.empty()) {
      take_samples(*rt, plan);
    }
    return 0;
  });
  if (status != 0) {
    std::_Exit(status);  // Leaving the job could wait for a rank that is stuck at the board.
  }
}
