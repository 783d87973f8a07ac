#pragma once

/// Starts cofab inside an MPI program. Only the code that includes this needs MPI.

#include <cofab/cofab.hpp>

#include <mpi.h>

#include <string>

namespace cofab {
namespace detail {

inline void check_mpi(int status, const char* call) {
  if (status != MPI_SUCCESS) {
    std::string text(MPI_MAX_ERROR_STRING, '\0');
    int length = 0;
    MPI_Error_string(status, text.data(), &length);
    text.resize(static_cast<std::size_t>(length));
    throw error(errc::invalid_argument, std::string("from_mpi: ") + call + ": " + text);
  }
}

}  // namespace detail

/// The processes of `members`, with the same ranks: `cofab::runtime job(cofab::from_mpi(members));`
///
/// That constructor is collective over `members`, and calls `MPI_Allgather` on the calling thread.
/// The runtime makes no MPI call afterwards, so it may outlive the communicator and MPI itself.
/// Throws `invalid_argument` unless MPI is running and `members` is an intracommunicator.
[[nodiscard]] inline process_group from_mpi(MPI_Comm members) {
  int started = 0;
  int finished = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&finished);
  if (started == 0 || finished != 0) {
    throw error(errc::invalid_argument, "from_mpi: call it between MPI_Init and MPI_Finalize");
  }
  if (members == MPI_COMM_NULL) {
    throw error(errc::invalid_argument, "from_mpi: the communicator is MPI_COMM_NULL");
  }
  int joins_two_groups = 0;
  detail::check_mpi(MPI_Comm_test_inter(members, &joins_two_groups), "MPI_Comm_test_inter");
  if (joins_two_groups != 0) {
    throw error(errc::invalid_argument,
                "from_mpi: this is an intercommunicator; use MPI_Intercomm_merge first");
  }
  int rank = 0;
  int size = 0;
  detail::check_mpi(MPI_Comm_rank(members, &rank), "MPI_Comm_rank");
  detail::check_mpi(MPI_Comm_size(members, &size), "MPI_Comm_size");
  return {rank, size, [members](std::span<const std::byte> mine, std::span<std::byte> all) {
            const auto count = static_cast<int>(mine.size());
            detail::check_mpi(
                MPI_Allgather(mine.data(), count, MPI_BYTE, all.data(), count, MPI_BYTE, members),
                "MPI_Allgather");
          }};
}

}  // namespace cofab
