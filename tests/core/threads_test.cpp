#include "support/checks.hpp"

#include <atomic>
#include <thread>

namespace cofab::test {
namespace {

constexpr std::size_t large_words = 1 << 18;

std::vector<int> stamped(std::size_t words, int lane, int round, int rank) {
  return std::vector<int>(words, (lane * 1000 + round) * 10 + rank);
}

std::size_t words_in(int round) {
  return round % 16 == 15 ? large_words : std::size_t{2} << (round % 16);
}

task<bool> exchange(comm on, int lane, int round) {
  const int other = 1 - on.rank();
  std::vector<int> in(words_in(round));
  co_await when_all(on.send(other, tag{lane}, stamped(in.size(), lane, round, on.rank())),
                    on.recv(other, tag{lane}, in));
  co_return in == stamped(in.size(), lane, round, other);
}

task<> exchange_often(comm on, int lane) {
  for (int round = 0; round < 48; ++round) {
    const bool right = co_await exchange(on, lane, round);
    CHECK(right);
  }
}

/// Moves between workers while it sends, which must not reorder its messages.
task<> send_sequence(comm world, int lane, int count) {
  std::vector<send_op> batch;
  for (int next = 0; next < count;) {
    for (int i = 0; i < 1 + next % 7 && next < count; ++i) {
      batch.push_back(world.send(1, tag{lane}, next++));
    }
    co_await when_all(batch);
    if (next % 50 == 0) {
      std::this_thread::sleep_for(100us);
    }
  }
}

task<> receive_sequence(comm world, int lane, int count) {
  int in_order = 0;
  for (int expected = 0; expected < count; ++expected) {
    int value = -1;
    co_await world.recv(any_source, tag{lane}, value);
    in_order += value == expected ? 1 : 0;
  }
  CHECK(in_order == count);
}

task<> exchange_then_set(comm world, std::atomic<bool>& flag) {
  co_await check_exchange(world, 1 - world.rank());
  flag = true;
}

template <class Body>
void on_threads(int count, Body body) {
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int lane = 0; lane < count; ++lane) {
    threads.emplace_back(body, lane);
  }
}

JOB_TEST("tasks on any worker share a communicator") {
  std::vector<task<>> tasks;
  SUBCASE("exchanges of all sizes") {
    for (int lane = 0; lane < 6; ++lane) {
      tasks.push_back(exchange_often(world, lane));
    }
  }
  SUBCASE("each task's messages stay in order") {
    for (int lane = 0; lane < 8; ++lane) {
      tasks.push_back(world.rank() == 0 ? send_sequence(world, lane, 2000)
                                        : receive_sequence(world, lane, 2000));
    }
  }
  SUBCASE("collectives pair up by argument order") {
    for (int round = 0; round < 50; ++round) {
      std::array<int, 2> small{};
      std::array<double, 2> wide{};
      co_await when_all(world.allgather(world.rank(), small), world.barrier(),
                        world.allgather(world.rank() + 0.5, wide));
      CHECK(small == std::array{0, 1});
      CHECK(wide == std::array{0.5, 1.5});
    }
  }
  co_await when_all(tasks);
}

JOB_TEST("first contact and transfers advance while another task computes",
         .environment = {"COFAB_WORKERS=2"}) {
  std::atomic<bool> done = false;
  co_await when_all(exchange_then_set(world, done), compute_until(done));
  CHECK(done);
}

RANK_TEST("plain threads call block_on at once") {
  runtime rt;
  const comm world = rt.world();
  SUBCASE("each with a communicator of its own") {
    const std::array own{rt.block_on(world.dup()), rt.block_on(world.dup()),
                         rt.block_on(world.dup())};
    on_threads(3, [&](int lane) {
      const comm& mine = own[static_cast<std::size_t>(lane)];
      for (int round = 0; round < 48; ++round) {
        CHECK(rt.block_on(exchange(mine, lane, round)));
        rt.block_on(mine.barrier());
      }
    });
  }
  SUBCASE("eight senders feed one receiver") {
    constexpr int each = 300;
    if (world.rank() == 0) {
      on_threads(8, [&](int lane) {
        for (int i = 0; i < each; ++i) {
          if (i % 5 > 1 && lane % 2 == 0) {
            rt.block_on(world.bsend(1, tag{lane}, i));
          } else {
            rt.block_on(i % 5 == 0 ? world.ssend(1, tag{lane}, i) : world.send(1, tag{lane}, i));
          }
        }
        rt.block_on(world.flush());
      });
    } else {
      std::array<int, 8> next{};
      for (int i = 0; i < 8 * each; ++i) {
        int value = -1;
        const status got = rt.block_on(world.recv(0, any_tag, value));
        CHECK(value == next.at(got.tag.value)++);
      }
    }
  }
  SUBCASE("threads probe, try to receive and reuse handles") {
    const int other = 1 - world.rank();
    on_threads(3, [&](int lane) {
      int out = 0;
      int in = -1;
      const auto send = world.persistent_send(other, tag{lane}, out, send_mode::buffered);
      const auto recv = world.persistent_recv(other, tag{lane}, in);
      for (; out < 60; ++out) {
        rt.block_on(world.ready(other));
        rt.block_on(send);
        if (lane == 0) {
          rt.block_on(world.probe(other, tag{lane}));
          rt.block_on(recv);
        }
        while (lane != 0 && !rt.block_on(world.try_recv(other, tag{lane}, in))) {
          std::this_thread::yield();
        }
        CHECK(in == out);
      }
      CHECK(world.transport(other) == expected_transport());
    });
  }
  SUBCASE("a thread that waits long holds up no other, and is served when those have gone") {
    const int other = 1 - world.rank();
    const std::jthread patient(
        [&] { CHECK(rt.block_on(world.recv(other, tag{99}, nothing)).source == other); });
    on_threads(2, [&](int lane) { rt.block_on(exchange_often(world, lane)); });
    std::this_thread::sleep_for(10ms);
    rt.block_on(world.send(other, tag{99}, nothing));
  }
  SUBCASE("threads post and cancel receives while messages come") {
    constexpr int total = 2000;
    std::atomic<int> received = 0;
    std::atomic<int> sum = 0;
    if (world.rank() == 0) {
      rt.block_on(send_sequence(world, 0, total));
    } else {
      on_threads(4, [&](int lane) {
        while (received < total) {
          int value = -1;
          if (rt.block_on(as_result(with_timeout(world.recv(0, tag{0}, value), lane * 10us)))) {
            sum += value;
            ++received;
          } else {
            CHECK(value == -1);
          }
        }
      });
      CHECK(sum == total * (total - 1) / 2);
    }
  }
  rt.block_on(check_transport(world, 1 - world.rank()));
  rt.block_on(world.barrier());
}

}  // namespace
}  // namespace cofab::test
