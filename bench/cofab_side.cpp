// The workloads on cofab. mpi_side/ holds the twins of those in cofab_side/, function for function.

#include <cofab/cofab.hpp>

#include <cstdlib>
#include <optional>

#include "cofab_side/collectives.hpp"
#include "cofab_side/messages.hpp"
#include "cofab_side/tasks.hpp"
#include "cofab_side/under_asio.hpp"
#include "cofab_side/windows.hpp"
#include "common/sampler.hpp"

namespace bench::cofab_side {
namespace {

void sample(cofab::runtime& rt, bench::trial& trial) {
  switch (family_of(trial.work().kind)) {
    case family::messages:
      return sample_messages(rt, trial);
    case family::windows:
      return sample_windows(rt, trial);
    case family::collectives:
      return sample_collectives(rt, trial);
    case family::tasks:
      return sample_tasks(rt, trial);
    case family::startup:
      throw unsupported(trial.work());
  }
}

/// Collective. Each of the first `timed` ranks exchanges a message with each other rank.
cofab::task<> meet_bystanders(cofab::comm world, int timed) {
  const bool bystander = world.rank() >= timed;
  char greeting = 0;
  for (int other = bystander ? 0 : timed; other < (bystander ? timed : world.size()); ++other) {
    co_await world.send(other, go_tag, greeting);
    co_await world.recv(other, go_tag, greeting);
  }
}

void sample(cofab::runtime& rt, const plan& todo, int timed) {
  asio_host server(rt);
  board shared(todo.directory, rt.world().rank(), timed);
  run_trials(todo, shared, [&](bench::trial& trial) {
    if (trial.work().under_asio) {
      while (trial.next()) {
        server.run_pass(trial);
      }
    } else {
      sample(rt, trial);
    }
  });
}

}  // namespace
}  // namespace bench::cofab_side

int main(int argc, char** argv) {
  std::optional<cofab::runtime> rt;
  const int status = bench::run_side(argc, argv, [&](const bench::plan& plan) {
    cofab::options settings;
    if (plan.workers() > 1) {
      settings.workers = plan.workers();
    }
    rt.emplace(settings);
    rt->block_on(rt->world().barrier());
    const int timed = rt->world().size() - plan.bystanders();
    rt->block_on(bench::cofab_side::meet_bystanders(rt->world(), timed));
    if (!plan.work.empty() && rt->world().rank() < timed) {
      bench::cofab_side::sample(*rt, plan, timed);
    }
    if (plan.bystanders() != 0) {
      rt->block_on(rt->world().barrier());
    }
    return 0;
  });
  if (status != 0) {
    std::_Exit(status);  // Leaving the job could wait for a rank that is stuck at the board.
  }
}
