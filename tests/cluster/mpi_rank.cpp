// An MPI program of four ranks that uses cofab too. With the argument `pmix`, cofab also joins the
// job by itself, before, during and after MPI.

#include <cofab/mpi.hpp>

#include <cstdio>
#include <cstdlib>
#include <source_location>
#include <string_view>

namespace {

void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) {
    std::fprintf(stderr, "the check in line %u failed\n", where.line());
    std::_Exit(EXIT_FAILURE);
  }
}

template <class Call>
void expect_error(Call call, cofab::errc code, std::string_view text,
                  std::source_location where = std::source_location::current()) {
  try {
    call();
  } catch (const cofab::error& thrown) {
    expect(thrown.code() == code, where);
    expect(std::string_view(thrown.what()).find(text) != std::string_view::npos, where);
    return;
  }
  expect(false, where);
}

int sum_over(cofab::runtime& job, int value) {
  int total = 0;
  job.block_on(job.world().allreduce(value, total, cofab::sum));
  return total;
}

void join_directly(bool wanted) {
  if (wanted) {
    cofab::runtime job;
    expect(sum_over(job, 1) == 4);
  }
}

void refuse_misuse(int rank, MPI_Comm half) {
  using cofab::errc;
  expect_error([] { std::ignore = cofab::from_mpi(MPI_COMM_NULL); }, errc::invalid_argument,
               "NULL");

  MPI_Comm bridge = MPI_COMM_NULL;
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 3 - rank % 2, 0, &bridge);
  expect_error([&] { std::ignore = cofab::from_mpi(bridge); }, errc::invalid_argument, "intercomm");
  MPI_Comm_free(&bridge);

  // The first is found before the ranks have met, and the second after.
  for (const cofab::options& bad : {cofab::options{.workers = 0}, {.provider = "pigeon"}}) {
    const auto start = [&] {
      const cofab::runtime job(cofab::from_mpi(MPI_COMM_WORLD), rank == 1 ? bad : cofab::options{});
    };
    if (rank != 1) {
      expect_error(start, errc::peer_failed, "rank 1 could not start");
    } else if (bad.workers == 0) {
      expect_error(start, errc::invalid_argument, "workers");
    } else {
      expect_error(start, errc::unsupported, "pigeon");
    }
  }

  const auto start = [] { const cofab::runtime job(cofab::from_mpi(MPI_COMM_WORLD)); };
  if (rank == 1) {
    setenv("COFAB_TRACE_LIMIT", "plenty", 1);
    expect_error(start, errc::invalid_argument, "COFAB_TRACE_LIMIT");
    unsetenv("COFAB_TRACE_LIMIT");
  } else {
    expect_error(start, errc::peer_failed, "rank 1 could not start");
  }
}

}  // namespace

int main(int argc, char** argv) {
  const auto outside_mpi = [] { std::ignore = cofab::from_mpi(MPI_COMM_WORLD); };
  const bool pmix = argc > 1;
  expect_error(outside_mpi, cofab::errc::invalid_argument, "MPI_Init");
  join_directly(pmix);
  MPI_Init(&argc, &argv);
  join_directly(pmix);

  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  refuse_misuse(rank, half);

  cofab::runtime everyone(cofab::from_mpi(MPI_COMM_WORLD));
  cofab::runtime pair(cofab::from_mpi(half), {.workers = 2});
  cofab::runtime alone(cofab::from_mpi(MPI_COMM_SELF));
  MPI_Comm_free(&half);
  expect(everyone.world().rank() == rank && pair.world().rank() == 1 - rank / 2);
  for (int round = 0; round < 3; ++round) {
    int total = 0;
    MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    expect(sum_over(everyone, rank) == total);
    expect(sum_over(pair, rank) == 2 + 2 * (rank % 2));
    expect(sum_over(alone, rank) == rank);
  }
  const std::string transport(pair.world().transport(1 - pair.world().rank()));

  MPI_Finalize();
  expect_error(outside_mpi, cofab::errc::invalid_argument, "MPI_Finalize");
  expect(sum_over(everyone, 1) == 4);
  join_directly(pmix);
  std::printf("rank %d is paired through %s\n", rank, transport.c_str());
}
