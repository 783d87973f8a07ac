// Programs to inspect and to trace, chosen by the first argument. The tests find a line by the name
// in its comment.

#include <cofab/asio.hpp>
#include <cofab/cofab.hpp>

#include <unistd.h>

#include <asio/bind_executor.hpp>
#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <thread>

namespace {

using namespace cofab;
using namespace std::chrono_literals;

/// Several times the timeout that the tests give.
constexpr auto a_while = 700ms;

constexpr tag seven{7};
constexpr tag eight{8};

void compute_for(std::chrono::milliseconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  while (std::chrono::steady_clock::now() < end) {
  }
}

// Mistakes.

task<> both_receive_first(comm world) {
  const int next = (world.rank() + 1) % world.size();
  int number = 0;
  co_await world.recv(next, seven, number);  // [receives first]
  co_await world.send(next, seven, number);
}

task<> wrong_tag(comm world) {
  int number = 0;
  if (world.rank() == 0) {
    co_await world.send(1, seven, number);
  } else {
    co_await world.recv(0, eight, number);  // [wrong tag]
  }
  co_await world.barrier();
}

task<> skipped_collective(comm world) {
  const comm reversed = co_await world.split(0, -world.rank());  // [split]
  int sum = 0;
  if (world.rank() != 3) {
    co_await reversed.allreduce(world.rank(), sum, cofab::sum);  // [collective]
  }
  co_await world.broadcast(0, sum);  // [after the collective]
}

task<> missing_post(comm world) {
  auto win = co_await window<int>::allocate(world, 1);
  if (world.rank() == 0) {
    auto access = co_await win.start(group{1});  // [start]
    co_await access.complete();                  // [complete]
  }
  co_await world.barrier();  // [instead of a post]
}

task<> missing_complete(comm world) {
  auto win = co_await window<int>::allocate(world, 1);
  if (world.rank() == 0) {
    auto exposure = co_await win.post(group{1});
    co_await exposure.wait();  // [wait]
  } else {
    auto fence = co_await win.fence();  // [instead of a complete]
  }
}

task<> opposite_locks(comm world) {
  auto win = co_await window<int>::allocate(world, 1);
  auto first = co_await win.lock(world.rank(), lock_mode::exclusive);  // [first lock]
  co_await world.barrier();
  auto second = co_await win.lock(1 - world.rank(), lock_mode::exclusive);  // [second lock]
}

task<> stuck_at_exit(comm world) {
  const std::vector<char> large(300'000);
  co_await world.barrier();
  if (world.rank() == 0) {
    co_await world.bsend(1, seven, large);  // [buffered]
  } else {
    co_await when_any(sleep_for(std::chrono::hours::max()), world.ssend(1, eight, 0));  // [self]
  }
}

/// The sixteenth of rank 1's messages goes to the wrong rank.
task<> one_of_many_astray(comm world) {
  std::vector<int> numbers(20);
  std::vector<recv_op> receives;
  if (world.rank() == 0) {
    co_await world.send(0, tag{15}, 0);
  } else {
    for (int& each : numbers) {
      receives.push_back(world.recv(0, tag{receives.size()}, each));  // [many tags]
    }
    co_await when_all(receives);
  }
  co_await world.barrier();
}

task<> lonely_close(comm world) {
  auto win = co_await window<int>::allocate(world, 1);
  if (world.rank() == 0) {
    co_await win.close();  // [close]
  }
  co_await world.barrier();
}

std::jthread idle_thread() {
  return std::jthread([] { pause(); });
}

task<> await_child(scope& children, comm world) {
  co_await children.spawn(both_receive_first(world));
}

task<> child_beside_thread(comm world) {
  const std::jthread idle = idle_thread();
  co_await with_scope([&](scope& children) { return await_child(children, world); });
}

task<> event_never_set(comm world) {
  event never;
  co_await world.barrier();
  co_await never.wait();  // [event]
}

task<> event_beside_thread(comm world) {
  const std::jthread idle = idle_thread();
  co_await event_never_set(world);
}

// In each of these, rank 1 waits for long, and rank 0 only seems to.

task<> release(comm world) {
  int number = 0;
  if (world.rank() == 0) {
    co_await world.send(1, seven, number);
  } else {
    co_await world.recv(0, seven, number);
  }
}

task<> on_timer(comm world) {
  if (world.rank() == 0) {
    int number = 0;
    static_cast<void>(co_await as_result(with_timeout(world.recv(1, eight, number), a_while)));
  }
  co_await release(world);
}

task<> computing(comm world) {
  co_await world.barrier();
  compute_for(world.rank() == 0 ? a_while : 0ms);
  co_await release(world);
}

/// Another library's awaitable, which a thread resumes.
struct resumed_later : std::suspend_always {
  void await_suspend(std::coroutine_handle<> waiting) const {
    *thread = std::jthread([waiting] {
      std::this_thread::sleep_for(a_while);
      waiting.resume();
    });
  }

  std::jthread* thread;
};

task<> on_foreign_awaitable(comm world) {
  std::jthread thread;
  if (resumed_later later{{}, &thread}; world.rank() == 0) {
    co_await later;
  }
  co_await release(world);
}

task<> on_event_of_thread(comm world) {
  event done;
  const std::jthread thread([&] {
    std::this_thread::sleep_for(a_while);
    done.set();
  });
  if (world.rank() == 0) {
    co_await done.wait();
  }
  co_await release(world);
}

void outside(runtime& job) {
  job.block_on(job.world().barrier());
  std::this_thread::sleep_for(job.world().rank() == 0 ? a_while : 0ms);
  job.block_on(release(job.world()));
}

void in_other_thread(runtime& job) {
  const comm world = job.world();
  const std::jthread thread([&] {
    compute_for(world.rank() == 0 ? a_while : 0ms);
    job.block_on(release(world));
    job.block_on(world.send(1 - world.rank(), eight, 0));
  });
  static_cast<void>(job.block_on(world.recv(1 - world.rank(), eight)));
}

void in_asio(runtime& job) {
  const comm world = job.world();
  asio::io_context loop;
  asio::steady_timer timer(loop, world.rank() == 0 ? a_while : 0ms);
  const auto ignore = asio::bind_executor(loop, [](const auto&...) {});
  timer.async_wait(
      [&](asio::error_code) { async(job, world.ssend(1 - world.rank(), seven, 0), ignore); });
  async(job, world.recv(1 - world.rank(), seven), ignore);
  loop.run();
}

// To be looked at from outside.

/// Rank 1 blocks outside cofab, rank 2 stops, and the others wait for rank 1.
task<> mixed(comm world) {
  co_await world.barrier();
  std::printf("rank %d is process %d\n", world.rank(), getpid());
  std::fflush(stdout);
  if (world.rank() == 1) {
    pause();
  } else if (world.rank() == 2) {
    std::raise(SIGSTOP);
  }
  co_await world.recv(1, seven);  // [waits for the busy one]
}

task<> flood(comm world) {
  for (int round = 0; round < 10'000; ++round) {
    int number = 0;
    co_await when_all(world.send(world.rank(), seven, round),
                      world.recv(world.rank(), seven, number));
  }
}

task<> exits(comm world) {
  co_await world.barrier();  // [before the exit]
  std::exit(0);              // NOLINT(concurrency-mt-unsafe)
}

task<> receive_late(comm world, std::size_t size, std::uint64_t label) {
  std::vector<char> data(size);
  co_await world.recv(any_source, tag{label}, data);  // [traced receive]
}

/// Sends a message in each way that there is. Its tag is its size.
task<> varied(comm world) {
  const std::vector<std::size_t> sizes{8, 20'000, 3'000'000};
  for (const bool expected : {true, false}) {
    for (const std::size_t size : sizes) {
      const std::vector<char> data(size);
      if (world.rank() == 0) {
        co_await world.barrier();
        co_await world.send(1, tag{size}, data);  // [traced send]
      } else if (expected) {
        co_await when_all(receive_late(world, size, size), world.barrier());
      } else {
        co_await world.barrier();
        co_await world.probe(0, tag{size});
        co_await receive_late(world, size, size);
      }
    }
  }

  // The second half of these has no credit, so the sender stalls.
  const std::vector<char> data(8000);
  std::vector<send_op> sends;
  std::vector<task<>> receives;
  for (int count = 0; count < 300; ++count) {
    if (world.rank() == 0) {
      sends.push_back(world.send(1, tag{data.size()}, data));
    } else {
      receives.push_back(receive_late(world, data.size(), data.size()));
    }
  }
  if (world.rank() == 0) {
    sends.push_back(world.send(1, tag{0}, std::span<char>()));
    co_await when_all(sends);
  } else {
    co_await receive_late(world, 0, 0);
    co_await when_all(receives);
  }

  auto win = co_await window<int>::allocate(world, 1);
  auto lock = co_await win.lock(0, lock_mode::shared);  // [traced lock]
  co_await lock.put(0, 0, 1);
  co_await lock.unlock();
  co_await win.close();
  static_cast<void>(co_await as_result(with_timeout(world.recv(world.rank(), seven), 30ms)));
  co_await world.barrier();
}

task<> odd_name(comm world);

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, task<> (*)(comm)> tasks{
      {"both_receive_first", both_receive_first},
      {"wrong_tag", wrong_tag},
      {"skipped_collective", skipped_collective},
      {"missing_post", missing_post},
      {"missing_complete", missing_complete},
      {"opposite_locks", opposite_locks},
      {"stuck_at_exit", stuck_at_exit},
      {"one_of_many_astray", one_of_many_astray},
      {"lonely_close", lonely_close},
      {"child_beside_thread", child_beside_thread},
      {"event_never_set", event_never_set},
      {"event_beside_thread", event_beside_thread},
      {"exits", exits},
      {"on_timer", on_timer},
      {"computing", computing},
      {"on_foreign_awaitable", on_foreign_awaitable},
      {"on_event_of_thread", on_event_of_thread},
      {"mixed", mixed},
      {"flood", flood},
      {"varied", varied},
      {"odd_name", odd_name}};
  const std::map<std::string, void (*)(runtime&)> functions{
      {"outside", outside}, {"in_other_thread", in_other_thread}, {"in_asio", in_asio}};
  const std::string name = argc > 1 ? argv[1] : "";
  if (tasks.contains(name)) {
    return run(tasks.at(name));
  }
  runtime job;
  functions.at(name)(job);
}

namespace {

task<> odd_name(comm world) {
#line 5 "a \"b\"\\c\td.cpp"
  co_await world.recv(world.rank(), seven);
}

}  // namespace
