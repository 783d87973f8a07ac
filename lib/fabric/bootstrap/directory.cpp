#include "fabric/bootstrap/directory.hpp"

#include "fabric/bootstrap/launcher_directory.hpp"
#include "fabric/bootstrap/pmix_directory.hpp"
#include "fabric/bootstrap/rendezvous/variables.hpp"
#include "fabric/environment.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace cofab::fabric {
namespace {

bool is_set(const char* name) { return environment::text(name).has_value(); }

bool exceeds_one(const char* name) {
  return environment::integer(name, 0, std::numeric_limits<int>::max()) > 1;
}

[[noreturn]] void refuse_launcher(std::string_view sign, std::string_view launcher) {
  throw error(errc::unsupported,
              fmt::format("{} shows {}, which cofab cannot join; use cofab run, Open MPI's mpirun "
                          "or srun --mpi=pmix, or call MPI_Init and use <cofab/mpi.hpp>; {}",
                          sign, launcher, how_to_stand_alone));
}

/// Carrying on under any of these would quietly run as many jobs of one rank.
void refuse_other_launchers() {
  if (exceeds_one("PMI_SIZE") || (is_set("PMI_PORT") && !is_set("PMI_SIZE"))) {
    refuse_launcher(is_set("PMI_SIZE") ? "PMI_SIZE" : "PMI_PORT",
                    "a launcher that serves PMI and not PMIx, such as MPICH's");
  }
  if (exceeds_one("SLURM_STEP_NUM_TASKS")) {
    refuse_launcher("SLURM_STEP_NUM_TASKS", "srun without PMIx");
  }
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "FLUX_JOB_SIZE"}) {
    if (exceeds_one(name)) {
      refuse_launcher(name, "a launcher without PMIx");
    }
  }
}

}  // namespace

// Launchers nest, and each inherits the variables of those outside it. So the likeliest to be
// innermost comes first.
std::unique_ptr<directory> find_directory(reactor& events, const network_settings& settings) {
  if (settings.standalone) {
    return nullptr;
  }
  if (auto found = find_cofab_run(events)) {
    return found;
  }
  if (rendezvous::is_asked_for()) {
    return rendezvous::join(events, settings);
  }
  const bool under_hydra = is_set("MPI_LOCALNRANKS");
  if (is_set("PMIX_RANK") && !under_hydra) {
    return join_through_pmix(events, settings);
  }
  // This says what is missing, unless WORLD_SIZE is 1.
  if (auto found = rendezvous::is_attempted() ? rendezvous::join(events, settings) : nullptr) {
    return found;
  }
  refuse_other_launchers();
  return nullptr;
}

std::chrono::nanoseconds start_timeout(const network_settings& settings) {
  constexpr std::chrono::nanoseconds longest = std::chrono::years(10);
  return std::min(environment::duration("COFAB_START_TIMEOUT")
                      .value_or(10 * std::min(settings.peer_timeout, longest)),
                  longest);
}

std::string within_start_timeout(std::chrono::nanoseconds timeout) {
  return fmt::format("within {:g} s (COFAB_START_TIMEOUT)",
                     std::chrono::duration<double>(timeout).count());
}

}  // namespace cofab::fabric
