// The workloads that send and receive.
#pragma once

#include <mpi.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <thread>
#include <vector>

#include "../common/sampler.hpp"
#include "../common/threads.hpp"

namespace bench::mpi_side {

template <typename T>
void send(int dest, int tag, std::span<T> data, MPI_Comm comm = MPI_COMM_WORLD) {
  MPI_Send(data.data(), static_cast<int>(data.size_bytes()), MPI_BYTE, dest, tag, comm);
}

template <typename T>
void recv(int source, int tag, std::span<T> data, MPI_Comm comm = MPI_COMM_WORLD) {
  MPI_Recv(data.data(), static_cast<int>(data.size_bytes()), MPI_BYTE, source, tag, comm,
           MPI_STATUS_IGNORE);
}

inline void isend(int dest, int tag, std::span<const word> data, MPI_Request& request,
                  MPI_Comm comm) {
  MPI_Isend(data.data(), static_cast<int>(data.size_bytes()), MPI_BYTE, dest, tag, comm, &request);
}

inline void irecv(int source, int tag, std::span<word> data, MPI_Request& request,
                  MPI_Comm comm = MPI_COMM_WORLD) {
  MPI_Irecv(data.data(), static_cast<int>(data.size_bytes()), MPI_BYTE, source, tag, comm,
            &request);
}

inline void wait_all(std::vector<MPI_Request>& requests) {
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
}

inline void ring(bench::trial& trial) {
  payload& data = trial.data();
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

inline void send_window(MPI_Comm comm, payload& data, std::vector<MPI_Request>& requests) {
  for (std::size_t i = 0; i < requests.size(); ++i) {
    isend(1, data_tag, data.out(i), requests[i], comm);
  }
  wait_all(requests);
}

inline void receive_window(MPI_Comm comm, payload& data, std::vector<MPI_Request>& requests) {
  for (std::size_t i = 0; i < requests.size(); ++i) {
    irecv(0, data_tag, data.in(i), requests[i], comm);
  }
  wait_all(requests);
}

inline void stream(bench::trial& trial) {
  payload& data = trial.data();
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

inline void threaded_stream(bench::trial& trial, std::span<const MPI_Comm> lanes) {
  stream_on_threads(trial, [&](std::size_t thread, const std::atomic<reply>& next) {
    MPI_Comm lane = lanes[thread];
    payload& data = trial.data(thread);
    std::vector<MPI_Request> requests(trial.work().window);
    std::size_t windows = 0;
    for (auto reply = reply::go_on; reply == reply::go_on; ++windows) {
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

inline void match(bench::trial& trial) {
  payload& data = trial.data();
  const std::size_t window = trial.work().window;
  std::uint32_t signal = 0;
  if (trial.rank() == 0) {
    trial.pause_clock();
    const std::vector<std::size_t> order = scrambled(window);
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

inline void idle(bench::trial& trial) {
  payload& data = trial.data();
  if (trial.rank() == 0) {
    recv(1, data_tag, data.in());
  } else {
    std::this_thread::sleep_for(idle_time);
    send(0, data_tag, data.out());
  }
}

inline void message_pass(bench::trial& trial, std::span<const MPI_Comm> lanes) {
  switch (trial.work().kind) {
    case pattern::ring:
      return ring(trial);
    case pattern::stream:
      return stream(trial);
    case pattern::match:
      return match(trial);
    case pattern::idle:
      return idle(trial);
    case pattern::threaded_stream:
      return threaded_stream(trial, lanes);
    default:
      throw unsupported(trial.work());
  }
}

inline void sample_messages(bench::trial& trial) {
  std::vector<MPI_Comm> lanes(trial.work().lanes());
  for (MPI_Comm& lane : lanes) {
    MPI_Comm_dup(MPI_COMM_WORLD, &lane);
  }
  while (trial.next()) {
    message_pass(trial, lanes);
  }
  for (MPI_Comm& lane : lanes) {
    MPI_Comm_free(&lane);
  }
}

}  // namespace bench::mpi_side
