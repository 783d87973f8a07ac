// The benchmark's data in MPI's terms.
#pragma once

#include <span>

#include "../common/payload.hpp"

namespace bench::mpi_side {

/// The count to pass with `MPI_UINT64_T`.
inline int count(std::span<const word> data) { return static_cast<int>(data.size()); }

}  // namespace bench::mpi_side
