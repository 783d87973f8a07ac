#pragma once

#include "fuzz/targets.hpp"

#include <cofab/cofab.hpp>

#include <vector>

/// A program that gives the engine and the windows state for bad frames to meet. Every rank runs
/// the same actions. It waits only for other ranks, so it must end once they are gone.
namespace cofab::fuzz {

struct action {
  enum kind { messages, collective, new_window, pscw, fence, lock, kinds };

  static action from_input(choices& input, int ranks) {
    const auto size_from = [](std::size_t code) { return code % 16 << code / 16 % 14; };
    action made{static_cast<kind>(input.below(kinds))};
    made.from = static_cast<int>(input.below(6)) % ranks;
    made.to = (made.from + 1 + static_cast<int>(input.below(2)) % (ranks - 1)) % ranks;
    made.manner = input.below(256);
    made.other_manner = input.below(256);
    made.size = size_from(input.below(256));
    made.repeats += std::min(size_from(input.below(96)), (3 << 20) / (made.size + 8192));
    made.beside = input.flip();
    made.patience = input.below(128);
    return made;
  }

  kind what;
  int from = 1;
  int to = 0;
  /// These pick among the variants of `what`.
  unsigned manner = 0;
  unsigned other_manner = 0;
  std::size_t size = 8;
  std::size_t repeats = 1;
  /// The next action starts without waiting for this one.
  bool beside = false;
  /// Below 16, it is cancelled after that many turns.
  unsigned patience = 16;
};

class program {
 public:
  static constexpr unsigned kinds_of_collective = 13;

  program(comm world, milestones& reached) : world_(std::move(world)), reached_(reached) {}

  task<> run(std::span<const action> actions) {
    co_await with_scope(start_each, *this, actions);
    stage_.reset();
  }

 private:
  using word = std::int64_t;
  using words = std::vector<word>;

  struct stage {
    words attached;
    window<word> win;
  };

  static task<> start_each(scope& running, program& self, std::span<const action> actions) {
    for (const action& next : actions) {
      if (next.beside) {
        running.spawn(self.attempt(next));
      } else {
        co_await self.attempt(next);
      }
    }
  }

  static task<> pass_turns(unsigned turns) {
    for (; turns != 0; --turns) {
      co_await yield();
    }
  }

  task<> attempt(action now) {
    try {
      if (now.patience < 16) {
        co_await when_any(perform(now), pass_turns(now.patience));
      } else {
        co_await perform(now);
      }
    } catch (const error& failure) {
      require(failure.peer() >= -1 && failure.peer() < world_.size(), "an error names a real rank");
      if (std::string_view(failure.what()).find("breaks the protocol") != std::string_view::npos) {
        reached_.emplace("a peer dropped");
      }
    }
  }

  task<> perform(action now) {
    if (now.what == action::messages && world_.rank() == now.from) {
      co_await send(now);
    } else if (now.what == action::messages && world_.rank() == now.to) {
      co_await receive(now);
    } else if (now.what == action::collective) {
      co_await join_collective(now);
    } else if (now.what == action::new_window) {
      co_await replace_window(now);
    } else if (now.what > action::new_window) {
      if (!stage_) {
        co_await replace_window(now);
      }
      const std::shared_ptr<stage> kept = stage_;
      co_await run_epoch(kept->win, now);
      reached_.emplace("an epoch closed");
    }
  }

  task<> send(action now) {
    const std::vector<std::byte> data(now.size);
    const tag label{now.manner / 8 % 2};
    for (std::size_t i = 0; i < now.repeats; ++i) {
      if (now.manner % 4 == 0) {
        co_await world_.send(now.to, label, data);
      } else if (now.manner % 4 == 1) {
        co_await world_.ssend(now.to, label, data);
      } else {
        co_await world_.bsend(now.to, label, data);
      }
    }
    if (now.manner % 4 == 3) {
      co_await world_.flush();
    }
  }

  task<> receive(action now) {
    const unsigned how = now.other_manner;
    const source_filter from = how % 2 == 0 ? source_filter(now.from) : any_source;
    const tag_filter label = how / 2 % 2 == 0 ? tag_filter(tag{now.manner / 8 % 2}) : any_tag;
    for (std::size_t i = 0; i < now.repeats; ++i) {
      std::vector<std::byte> room(how / 4 % 4 == 0 ? now.size / 2 : now.size);
      status got{now.from, {}, 0};
      switch (how / 16 % 8) {
        case 0:
          co_await world_.recv(from, label);
          break;
        case 1:
          co_await world_.probe(from, label);
          co_await world_.try_recv(from, label, room);
          break;
        case 2:
          room.resize(3 * now.size);
          co_await world_.recv_many(from, label, room);
          break;
        default:
          got = co_await world_.recv(from, label, room);
      }
      require(got.bytes <= room.size() && got.source >= 0 && got.source < world_.size(),
              "a status fits its buffer and its communicator");
    }
  }

  task<> join_collective(action now) {
    const auto ranks = static_cast<std::size_t>(world_.size());
    words one(now.size / sizeof(word));
    words all(one.size() * ranks);
    words other(all.size());
    const std::vector<std::size_t> counts(ranks, one.size());
    const std::array<std::function<task<>()>, kinds_of_collective> collectives{
        [&] { return world_.barrier(); },
        [&] { return world_.broadcast(now.from, all); },
        [&] { return world_.allreduce(one, bit_xor); },
        [&] { return world_.reduce(now.from, one, max); },
        [&] { return world_.scan(all, other, min); },
        [&] { return world_.allgather(one, all); },
        [&] { return world_.gather(now.from, one, all); },
        [&] { return world_.scatter(now.from, all, counts, one); },
        [&] { return world_.alltoall(all, other); },
        [&] { return watch(); },
        [&] { return use(world_.shrink()); },
        [&] { return use(world_.dup()); },
        [&] { return use(world_.split(world_.rank() == now.from, -world_.rank())); }};
    co_await collectives[now.manner % collectives.size()]();
  }

  static task<> use(task<comm> making) {
    const comm made = co_await making;
    require(made.rank() >= 0 && made.rank() < made.size(), "a communicator holds its own rank");
    for (const detail::member& each : made.state()->members) {
      require((each.context & detail::internal_context) == 0, "no user's send passes for ours");
    }
    co_await made.send((made.rank() + 1) % made.size(), tag{0}, 0);
    co_await made.barrier();
  }

  task<> watch() {
    const int dead = co_await world_.next_failure();
    require(dead >= 0 && dead < world_.size(), "a rank that has died is a member");
  }

  task<> replace_window(action now) {
    if (const auto old = std::exchange(stage_, nullptr); old && now.manner % 2 == 0) {
      co_await old->win.close();
    }
    const auto made = std::make_shared<stage>();
    const std::size_t count = now.size / sizeof(word) + 4;
    if (now.manner / 2 % 2 == 0) {
      made->attached.resize(count);
      made->win = co_await window<word>::attach(world_, made->attached);
    } else {
      made->win = co_await window<word>::allocate(world_, count);
    }
    stage_ = made;
  }

  task<> run_epoch(const window<word>& win, action now) {
    const bool origin = world_.rank() == now.from;
    if (now.what == action::fence) {
      const auto epoch = co_await win.fence();
      co_await epoch.next();
      if (origin) {
        co_await access(win, epoch, now);
      }
      co_await epoch.close();
    } else if (now.what == action::pscw && origin) {
      const auto epoch = co_await win.start({now.to});
      co_await access(win, epoch, now);
      co_await epoch.complete();
    } else if (now.what == action::pscw && world_.rank() == now.to) {
      co_await pass_turns(now.manner / 16);
      const auto epoch = co_await win.post({now.from});
      co_await epoch.wait();
    } else if (now.what == action::lock) {
      auto opening = now.manner / 4 % 4 == 0   ? win.lock_all()
                     : now.manner / 4 % 4 == 1 ? win.lock(now.to, lock_mode::shared)
                                               : win.lock(now.to);
      const auto epoch = co_await opening;
      co_await access(win, epoch, now);
      co_await epoch.unlock();
    }
    if (world_.rank() == now.to && (now.other_manner & 32) != 0) {
      co_await win.wait_notify(now.from, any_tag);
    }
  }

  /// It goes by the size that the target has claimed, as a program would.
  static task<> access(const window<word>& win, const remote_access<word>& epoch, action now) {
    words data(std::min(now.size / sizeof(word), win.size(now.to)));
    const std::size_t offset = win.size(now.to) - data.size();
    if ((now.other_manner & 1) != 0) {
      co_await epoch.put(now.to, offset, data);
    }
    if ((now.other_manner & 2) != 0) {
      co_await epoch.get(now.to, offset, data);
    }
    if ((now.other_manner & 4) != 0) {
      co_await epoch.accumulate(now.to, offset, data, sum);
    }
    if ((now.other_manner & 8) != 0) {
      co_await epoch.fetch_add(now.to, win.size(now.to) / 2, 1);
    }
    if ((now.other_manner & 16) != 0) {
      co_await epoch.compare_swap(now.to, 0, 0, 1);
    }
    if ((now.other_manner & 32) != 0) {
      co_await epoch.put_notify(now.to, offset, data, tag{0});
    }
  }

  comm world_;
  milestones& reached_;
  std::shared_ptr<stage> stage_;
};

}  // namespace cofab::fuzz
