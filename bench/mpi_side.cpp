// The workloads on MPI, in the style of the OSU benchmarks. bench/run compiles it once per MPI.

#include <mpi.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <thread>
#include <vector>

#include "common/sampler.hpp"
#include "common/threads.hpp"

namespace {

using bench::ack_tag;
using bench::data_tag;
using bench::go_tag;

// Errors abort the job, which is MPI's default, so no result needs a look.

template <typename T>
void send(int dest, int tag, std::span<T> data, MPI_Comm comm = MPI_COMM_WORLD) {
  MPI_Send(data.data(), static_cast<int>(data.size_bytes()), MPI_BYTE, dest, tag, comm);
}

template <typename T>
void recv(int source, int tag, std::span<T> data, MPI_Comm comm = MPI_COMM_WORLD) {
  MPI_Recv(data.data(), static_cast<int>(data.size_bytes()), MPI_BYTE, source, tag, comm,
           MPI_STATUS_IGNORE);
}

void isend(int dest, int tag, std::span<const bench::word> data, MPI_Request& request,
           MPI_Comm comm) {
  MPI_Isend(data.data(), static_cast<int>(data.size_bytes()), MPI_BYTE, dest, tag, comm, &request);
}

void irecv(int source, int tag, std::span<bench::word> data, MPI_Request& request,
           MPI_Comm comm = MPI_COMM_WORLD) {
  MPI_Irecv(data.data(), static_cast<int>(data.size_bytes()), MPI_BYTE, source, tag, comm,
            &request);
}

void wait_all(std::vector<MPI_Request>& requests) {
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
}

void ring(bench::trial& trial) {
  bench::payload& data = trial.data();
  const int size = trial.work().ranks;
  const int next = (trial.rank() + 1) % size;
  const int previous = (trial.rank() + size - 1) % size;
  if (trial.rank() == 0) {
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      data.produce();
      send(next, data_tag, data.out());
      recv(previous, data_tag, data.in());
      data.consume();
    }
  } else {
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      recv(previous, data_tag, data.in());
      data.consume();
      data.produce();
      send(next, data_tag, data.out());
    }
  }
}

void send_window(MPI_Comm comm, bench::payload& data, std::vector<MPI_Request>& requests) {
  for (std::size_t i = 0; i < requests.size(); ++i) {
    isend(1, data_tag, data.out(i), requests[i], comm);
  }
  wait_all(requests);
}

void receive_window(MPI_Comm comm, bench::payload& data, std::vector<MPI_Request>& requests) {
  for (std::size_t i = 0; i < requests.size(); ++i) {
    irecv(0, data_tag, data.in(i), requests[i], comm);
  }
  wait_all(requests);
}

void stream(bench::trial& trial) {
  bench::payload& data = trial.data();
  std::uint32_t signal = 0;
  std::vector<MPI_Request> requests(trial.work().window);
  if (trial.rank() == 0) {
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      data.produce();
      send_window(MPI_COMM_WORLD, data, requests);
      recv(1, ack_tag, std::span(&signal, 1));
    }
  } else {
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      receive_window(MPI_COMM_WORLD, data, requests);
      data.consume();
      send(0, ack_tag, std::span(&signal, 1));
    }
  }
}

void threaded_stream(bench::trial& trial, std::span<const MPI_Comm> lanes) {
  bench::stream_on_threads(trial, [&](std::size_t thread, const std::atomic<bench::reply>& next) {
    MPI_Comm lane = lanes[thread];
    bench::payload& data = trial.data(thread);
    std::vector<MPI_Request> requests(trial.work().window);
    std::size_t windows = 0;
    for (auto reply = bench::reply::go_on; reply == bench::reply::go_on; ++windows) {
      if (trial.rank() == 0) {
        send_window(lane, data, requests);
        recv(1, ack_tag, std::span(&reply, 1), lane);
      } else {
        receive_window(lane, data, requests);
        reply = next;
        send(0, ack_tag, std::span(&reply, 1), lane);
      }
    }
    return windows;
  });
}

void match(bench::trial& trial) {
  bench::payload& data = trial.data();
  const std::size_t window = trial.work().window;
  std::uint32_t signal = 0;
  if (trial.rank() == 0) {
    trial.pause_clock();
    const std::vector<std::size_t> order = bench::scrambled(window);
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      recv(1, go_tag, std::span(&signal, 1));
      trial.resume_clock();
      // Faster than MPI_Isend and MPI_Waitall here, since a small MPI_Send needs no request.
      for (const std::size_t i : order) {
        send(1, static_cast<int>(i), data.out(i));
      }
      recv(1, ack_tag, std::span(&signal, 1));
      trial.pause_clock();
    }
  } else {
    std::vector<MPI_Request> requests(window);
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      for (std::size_t i = 0; i < window; ++i) {
        irecv(0, static_cast<int>(i), data.in(i), requests[i]);
      }
      send(0, go_tag, std::span(&signal, 1));
      wait_all(requests);
      send(0, ack_tag, std::span(&signal, 1));
    }
  }
}

void idle(bench::trial& trial) {
  bench::payload& data = trial.data();
  if (trial.rank() == 0) {
    recv(1, data_tag, data.in());
  } else {
    std::this_thread::sleep_for(bench::idle_time);
    send(0, data_tag, data.out());
  }
}

void run_pass(bench::trial& trial, std::span<const MPI_Comm> lanes) {
  switch (trial.work().kind) {
    case bench::pattern::ring:
      return ring(trial);
    case bench::pattern::stream:
      return stream(trial);
    case bench::pattern::match:
      return match(trial);
    case bench::pattern::idle:
      return idle(trial);
    case bench::pattern::threaded_stream:
      return threaded_stream(trial, lanes);
    default:
      break;
  }
  throw bench::unsupported(trial.work());
}

void make_progress() {
  int found = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, data_tag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

void take_samples(const bench::plan& plan) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  std::vector<MPI_Comm> lanes(plan.threads() > 1 ? static_cast<std::size_t>(plan.threads()) : 0);
  for (MPI_Comm& lane : lanes) {
    MPI_Comm_dup(MPI_COMM_WORLD, &lane);
  }
  bench::board board(plan.directory, rank, size, make_progress);
  bench::take_samples(plan, board, [&](bench::trial& trial) { run_pass(trial, lanes); });
  for (MPI_Comm& lane : lanes) {
    MPI_Comm_free(&lane);
  }
}

/// Thread support slows MPI down, so only a plan that needs it asks for it.
void initialise(const bench::plan& plan) {
  const int wanted = plan.threads() > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, wanted, &provided);
  if (provided < wanted) {
    throw std::runtime_error("this MPI lacks MPI_THREAD_MULTIPLE");
  }
}

}  // namespace

int main(int argc, char** argv) {
  return bench::run_side(argc, argv, [](const bench::plan& plan) {
    initialise(plan);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!plan.work.empty()) {
      take_samples(plan);
    }
    MPI_Finalize();
    return 0;
  });
}
