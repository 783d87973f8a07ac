// The workloads that send and receive.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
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

inline void isend(int dest, int tag, std::span<const std::byte> data, MPI_Request& request,
                  MPI_Comm comm) {
  MPI_Isend(data.data(), static_cast<int>(data.size_bytes()), MPI_BYTE, dest, tag, comm, &request);
}

inline void irecv(int source, int tag, std::span<std::byte> data, MPI_Request& request,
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
      send(next, data_tag, data.outgoing());
      recv(previous, data_tag, data.incoming());
      data.consume();
    }
  } else {
    for (std::size_t left = trial.iterations(); left > 0; --left) {
      recv(previous, data_tag, data.incoming());
      data.consume();
      data.produce();
      send(next, data_tag, data.outgoing());
    }
  }
}

/// Ping-pong through the other ways to send and receive.
inline void varied_ring(bench::trial& trial) {
  const manner calls = trial.work().calls;
  const int other = 1 - trial.rank();
  const auto out = trial.data().outgoing();
  const auto in = trial.data().incoming();
  const auto size = static_cast<int>(out.size());
  MPI_Comm world = MPI_COMM_WORLD;
  std::vector<MPI_Request> handles(2);
  MPI_Recv_init(in.data(), size, MPI_BYTE, other, data_tag, world, handles.data());
  MPI_Send_init(out.data(), size, MPI_BYTE, other, data_tag, world, &handles[1]);
  std::unique_ptr<std::byte[]> latest;
  for (std::size_t step = 0; step < 2 * trial.iterations(); ++step) {
    const bool sending = step % 2 == static_cast<std::size_t>(trial.rank());
    if (calls == manner::persistent) {
      MPI_Start(&handles[sending ? 1 : 0]);
      MPI_Wait(&handles[sending ? 1 : 0], MPI_STATUS_IGNORE);
    } else if (calls == manner::synchronous && sending) {
      MPI_Ssend(out.data(), size, MPI_BYTE, other, data_tag, world);
    } else if (calls == manner::buffered && sending) {
      MPI_Bsend(out.data(), size, MPI_BYTE, other, data_tag, world);
    } else if (sending) {
      send(other, data_tag, out);
    } else if (calls == manner::wildcard) {
      recv(MPI_ANY_SOURCE, MPI_ANY_TAG, in);
    } else if (calls == manner::unsized) {
      MPI_Message found = MPI_MESSAGE_NULL;
      MPI_Status about;
      int length = 0;
      MPI_Mprobe(other, data_tag, world, &found, &about);
      MPI_Get_count(&about, MPI_BYTE, &length);
      auto room = std::make_unique_for_overwrite<std::byte[]>(static_cast<std::size_t>(length));
      MPI_Mrecv(room.get(), length, MPI_BYTE, &found, MPI_STATUS_IGNORE);
      latest = std::move(room);
    } else {
      if (calls == manner::probed) {
        MPI_Probe(other, data_tag, world, MPI_STATUS_IGNORE);
      }
      recv(other, data_tag, in);
    }
  }
  trial.pause_clock();
  if (latest) {
    std::copy_n(latest.get(), in.size(), in.begin());
  }
  for (MPI_Request& handle : handles) {
    MPI_Request_free(&handle);
  }
}

/// Ping-pong beside a crowd, which is gathered and dismissed off the clock.
inline void crowded_ring(bench::trial& trial) {
  trial.pause_clock();
  const crowd beside = trial.work().beside;
  const auto count = static_cast<int>(trial.work().crowd_size);
  const int other = 1 - trial.rank();
  std::array<std::byte, 8> storage{};
  const std::span<std::byte> unused(storage);
  std::vector<MPI_Comm> others;
  std::vector<MPI_Request> waiting;
  for (int i = 0; i < count; ++i) {
    if (beside == crowd::receives) {
      irecv(other, i, unused, waiting.emplace_back());
    } else if (beside == crowd::messages) {
      isend(other, i, unused, waiting.emplace_back(), MPI_COMM_WORLD);
    } else {
      MPI_Comm_dup(MPI_COMM_WORLD, &others.emplace_back());
      irecv(other, data_tag, unused, waiting.emplace_back(), others.back());
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
  trial.resume_clock();
  ring(trial);
  trial.pause_clock();
  for (int i = 0; i < count; ++i) {
    if (beside == crowd::messages) {
      word got = 0;
      recv(other, i, std::span(&got, 1));
    } else {
      MPI_Cancel(&waiting[static_cast<std::size_t>(i)]);
    }
  }
  wait_all(waiting);
  for (MPI_Comm& each : others) {
    MPI_Comm_free(&each);
  }
}

inline void ring_pass(bench::trial& trial) {
  if (trial.work().beside != crowd::none) {
    crowded_ring(trial);
  } else {
    (trial.work().calls == manner::plain ? ring : varied_ring)(trial);
  }
}

inline void send_window(MPI_Comm comm, payload& data, std::vector<MPI_Request>& requests) {
  for (std::size_t i = 0; i < requests.size(); ++i) {
    isend(1, data_tag, data.outgoing(i), requests[i], comm);
  }
  wait_all(requests);
}

inline void receive_window(MPI_Comm comm, payload& data, std::vector<MPI_Request>& requests) {
  for (std::size_t i = 0; i < requests.size(); ++i) {
    irecv(0, data_tag, data.incoming(i), requests[i], comm);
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
        irecv(0, static_cast<int>(i), data.incoming(i), requests[i]);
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
    recv(1, data_tag, data.incoming());
  } else {
    std::this_thread::sleep_for(idle_time);
    send(0, data_tag, data.outgoing());
  }
}

inline void message_pass(bench::trial& trial, std::span<const MPI_Comm> lanes) {
  switch (trial.work().kind) {
    case pattern::ring:
      return ring_pass(trial);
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
  // A message may still be in this buffer when the next is sent.
  const bool buffers = trial.work().kind == pattern::ring && trial.work().calls == manner::buffered;
  std::vector<std::byte> buffer(buffers ? 2 * trial.work().bytes + mib : 0);
  if (buffers) {
    MPI_Buffer_attach(buffer.data(), static_cast<int>(buffer.size()));
  }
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
  if (buffers) {
    void* address = nullptr;
    int size = 0;
    MPI_Buffer_detach(static_cast<void*>(&address), &size);
  }
}

}  // namespace bench::mpi_side
