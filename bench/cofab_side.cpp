// The workloads on cofab. mpi_side.cpp holds their twins, function for function.

#include <cofab/cofab.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/sampler.hpp"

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

cofab::task<> stream(cofab::comm world, bench::trial& trial) {
  bench::payload& data = trial.data();
  const std::size_t window = trial.work().window;
  std::uint32_t signal = 0;
  if (world.rank() == 0) {
    std::vector<cofab::send_op> sends;
    sends.reserve(window);
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      data.produce();
      for (std::size_t i = 0; i < window; ++i) {
        sends.push_back(world.send(1, data_tag, data.out(i)));
      }
      co_await cofab::when_all(sends);
      co_await world.recv(1, ack_tag, signal);
    }
  } else {
    std::vector<cofab::recv_op> receives;
    receives.reserve(window);
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      for (std::size_t i = 0; i < window; ++i) {
        receives.push_back(world.recv(0, data_tag, data.in(i)));
      }
      co_await cofab::when_all(receives);
      data.consume();
      co_await world.send(0, ack_tag, signal);
    }
  }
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

cofab::task<> run_pass(cofab::comm world, bench::trial& trial) {
  switch (trial.work().kind) {
    case bench::pattern::ring:
      return ring(world, trial);
    case bench::pattern::stream:
      return stream(world, trial);
    case bench::pattern::match:
      return match(world, trial);
    case bench::pattern::idle:
      return idle(world, trial);
    case bench::pattern::none:
      break;
  }
  throw bench::unsupported(trial.work());
}

cofab::task<> app(cofab::comm world, const bench::plan& plan) {
  co_await world.barrier();
  if (plan.work.empty()) {
    co_return;
  }
  bench::board board(plan.directory, world.rank(), world.size());
  bench::sampler sampler(plan, board);
  while (sampler.next()) {
    co_await run_pass(world, sampler.current());
  }
}

}  // namespace

int main(int argc, char** argv) {
  return bench::run_side(argc, argv, [](const bench::plan& plan) {
    return cofab::run([&](cofab::comm world) { return app(world, plan); });
  });
}
