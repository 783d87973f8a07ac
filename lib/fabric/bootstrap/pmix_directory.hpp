#pragma once

#include "fabric/bootstrap/directory.hpp"

namespace cofab::fabric {

/// The directory of a launcher that serves PMIx, such as Open MPI's `mpirun` or `srun --mpi=pmix`.
std::unique_ptr<directory> join_through_pmix(reactor& events, const network_settings& settings);

}  // namespace cofab::fabric
