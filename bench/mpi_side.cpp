// The workloads on MPI, in the style of the OSU benchmarks. bench/run compiles it once per MPI.

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <thread>
#include <vector>

#include "common/sampler.hpp"

namespace {

using bench::ack_tag;
using bench::data_tag;
using bench::go_tag;

// Errors abort the job, which is MPI's default, so no result needs a look.

template <typename T>
void send(int dest, int tag, std::span<T> data) {
  MPI_Send(data.data(), static_cast<int>(data.size_bytes()), MPI_BYTE, dest, tag, MPI_COMM_WORLD);
}

template <typename T>
void recv(int source, int tag, std::span<T> data) {
  MPI_Recv(data.data(), static_cast<int>(data.size_bytes()), MPI_BYTE, source, tag, MPI_COMM_WORLD,
           MPI_STATUS_IGNORE);
}

void isend(int dest, int tag, std::span<const bench::word> data, MPI_Request& request) {
  MPI_Isend(data.data(), static_cast<int>(data.size_bytes()), MPI_BYTE, dest, tag, MPI_COMM_WORLD,
            &request);
}

void irecv(int source, int tag, std::span<bench::word> data, MPI_Request& request) {
  MPI_Irecv(data.data(), static_cast<int>(data.size_bytes()), MPI_BYTE, source, tag, MPI_COMM_WORLD,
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

void stream(bench::trial& trial) {
  bench::payload& data = trial.data();
  const std::size_t window = trial.work().window;
  std::uint32_t signal = 0;
  std::vector<MPI_Request> requests(window);
  if (trial.rank() == 0) {
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      data.produce();
      for (std::size_t i = 0; i < window; ++i) {
        isend(1, data_tag, data.out(i), requests[i]);
      }
      wait_all(requests);
      recv(1, ack_tag, std::span(&signal, 1));
    }
  } else {
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      for (std::size_t i = 0; i < window; ++i) {
        irecv(0, data_tag, data.in(i), requests[i]);
      }
      wait_all(requests);
      data.consume();
      send(0, ack_tag, std::span(&signal, 1));
    }
  }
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

void run_pass(bench::trial& trial) {
  switch (trial.work().kind) {
    case bench::pattern::ring:
      return ring(trial);
    case bench::pattern::stream:
      return stream(trial);
    case bench::pattern::match:
      return match(trial);
    case bench::pattern::idle:
      return idle(trial);
    case bench::pattern::none:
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
  bench::board board(plan.directory, rank, size, make_progress);
  bench::sampler sampler(plan, board);
  while (sampler.next()) {
    run_pass(sampler.current());
  }
}

}  // namespace

int main(int argc, char** argv) {
  return bench::run_side(argc, argv, [](const bench::plan& plan) {
    MPI_Init(nullptr, nullptr);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!plan.work.empty()) {
      take_samples(plan);
    }
    MPI_Finalize();
    return 0;
  });
}
