// Unchanged programs under other projects' launchers.

#include "apps/launcher_support.hpp"
#include "cluster/site.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace cofab::test {
namespace {

/// Gives the command that starts ranks on the first hosts.
using job_starter = std::function<words(int hosts, int per_host)>;

[[maybe_unused]] job_starter open_mpi(const std::string& program, const words& options,
                                      const words& wrapper = {}) {
  return [=](int hosts, int per_host) {
    std::string slots = fmt::format("h0:{}", per_host);
    for (int host = 1; host < hosts; ++host) {
      slots += fmt::format(",h{}:{}", host, per_host);
    }
    return words{program, "--allow-run-as-root", "--bind-to", "none", "--host", slots} + options +
           words{"-n", std::to_string(hosts * per_host)} + wrapper;
  };
}

class trial {
 public:
  explicit trial(job_starter how) : how_(std::move(how)) {}

  [[nodiscard]] const site& place() const noexcept { return place_; }

  [[nodiscard]] outcome run(int hosts, int per_host, const words& program,
                            const words& environment = {}) const {
    return run_process(place_.on(0, how_(hosts, per_host) + words{"env"} + environment + program));
  }

 private:
  site place_;
  job_starter how_;
};

const words impatient{"COFAB_START_TIMEOUT=100ms"};

/// Rank 0 runs `script` before the scenario.
words after_script(const char* script, const char* scenario) {
  return {"sh", "-c", fmt::format("if [ $PMIX_RANK = 0 ]; then {}; fi; exec \"$0\" $1", script),
          COFAB_RANK_PROGRAM, scenario};
}

/// The heat solver on three hosts, and a rank that exits without joining.
[[maybe_unused]] void check_pmix(const trial& launch, bool reports_states) {
  check_heat(output_of(launch.run(3, 2, heat_solver())));

  // Open MPI ends the job itself if another rank has joined by then, so they wait until it is
  // reaped.
  const launcher::scratch folder;
  const char* const script =
      "if [ $PMIX_RANK = 0 ]; then echo $$ >\"$1\"; exit; fi; "
      "while [ ! -s \"$1\" ] || kill -0 $(cat \"$1\") 2>&-; do sleep 0.01; done; "
      "sleep 0.2; exec \"$0\" miss-rank-0";
  const words vanish{"sh", "-c", script, COFAB_RANK_PROGRAM, folder.file("pid", "")};
  const outcome absent = launch.run(1, 3, vanish, reports_states ? words{} : impatient);
  INFO(absent.out, absent.err);
  CHECK_FALSE(absent.timed_out);
  CHECK(occurrences(absent.out, "failed recv") == 2);
}

/// Several runtimes in turn, a rank that leaves early, one that starts late, and nested launchers.
[[maybe_unused]] void check_more_of_pmix(const trial& launch, bool reports_states) {
  const words in_turn{COFAB_RANK_PROGRAM, "exchange", "miss-rank-0", "exchange"};
  for (const int hosts : {1, 2}) {
    const std::string output = output_of(launch.run(hosts, 4 / hosts, in_turn));
    check_exchanged(output, 4, 4 / hosts, 2);
    CHECK_MESSAGE(occurrences(output, "rank 0 has left the job") == 2, output);
  }

  const std::string late = output_of(launch.run(1, 2, after_script("sleep 0.9", "introduce"),
                                                reports_states ? impatient : words{}));
  CHECK(occurrences(late, "of 2, with PMIx") == 2);

  const std::string nested = output_of(
      launch.run(1, 2, {COFAB_COMMAND, "run", "-n", "3", COFAB_RANK_PROGRAM, "introduce"}));
  CHECK(occurrences(nested, "of 3, without PMIx") == 6);
}

[[maybe_unused]] void check_paired(const outcome& ended, std::string_view transport) {
  CHECK(occurrences(output_of(ended), fmt::format("is paired through {}", transport)) == 4);
}

#ifdef COFAB_OPEN_MPI_RANK
// The launchers' own traffic must be kept off the dead end.
job_starter debian_mpirun() {
  return open_mpi("mpirun.openmpi", {"--mca", "plm_rsh_agent", COFAB_SITE, "--mca", "routed",
                                     "direct", "--mca", "oob_tcp_if_include", "eth0"});
}

TEST_CASE("Debian's mpirun") {
  const trial launch(debian_mpirun());
  check_pmix(launch, true);
  check_more_of_pmix(launch, true);

  for (const words& inherited : {variables_of(0, 1), variables_of(0, 2) + words{"RANK="}}) {
    const outcome ended = launch.run(1, 2, {COFAB_RANK_PROGRAM, "introduce"}, inherited);
    CHECK(occurrences(output_of(ended), "of 2, with PMIx") == 2);
  }

  INFO("a late rank that has closed its output is not taken for one that has exited");
  output_of(launch.run(1, 2, after_script("exec >/dev/null 2>&1; sleep 0.6", "introduce")));
}

TEST_CASE("inside a program of Open MPI") {
  const trial launch(debian_mpirun());
  const words plain{"OMPI_MCA_pml=ob1", "OMPI_MCA_mtl=^psm,psm2,ofi", "OMPI_MCA_btl=self,tcp",
                    "OMPI_MCA_btl_tcp_if_include=eth0", "OMPI_MCA_mpi_yield_when_idle=1"};
  check_paired(launch.run(1, 4, {COFAB_OPEN_MPI_RANK, "pmix"}, plain), "shared memory");
  check_paired(launch.run(2, 2, {COFAB_OPEN_MPI_RANK}, plain), "libfabric");
}
#endif

#ifdef COFAB_OPEN_MPI_5
/// Left alone, it would put its own libraries first on the other hosts only.
job_starter open_mpi_5(const std::string& libraries = "") {
  return open_mpi(
      COFAB_OPEN_MPI_5 "/bin/mpirun",
      {"--prtemca", "plm_ssh_agent", COFAB_SITE, "--prtemca", "prte_if_include", "eth0"},
      {"env", "LD_LIBRARY_PATH=" + libraries});
}

TEST_CASE("Open MPI 5's mpirun") { check_pmix(trial(open_mpi_5()), true); }

TEST_CASE("more under Open MPI 5's mpirun, and with its own libpmix and libfabric" * slow()) {
  check_more_of_pmix(trial(open_mpi_5()), true);
  const trial with_its_own(open_mpi_5(COFAB_OPEN_MPI_5 "/lib"));
  check_pmix(with_its_own, true);
  check_more_of_pmix(with_its_own, true);
}
#endif

#ifdef COFAB_MPICH_RANK
TEST_CASE("MPICH's launcher is refused, but a program of MPICH can make runtimes") {
  const trial launch(
      [](int, int ranks) { return words{"mpiexec.mpich", "-n", std::to_string(ranks)}; });
  check_refused(launch.run(1, 2, {COFAB_RANK_PROGRAM, "introduce"}), "PMI_SIZE shows");
  check_paired(launch.run(1, 4, {COFAB_MPICH_RANK}), "shared memory");
}
#endif

#ifdef COFAB_SLURM
struct slurm {
  static words srun(int hosts, int per_host) {
    return {"srun", "--mpi=pmix", fmt::format("--nodes={}", hosts),
            fmt::format("--ntasks-per-node={}", per_host)};
  }

  slurm() { REQUIRE_MESSAGE(daemons.wait_for_out("ready"), daemons.so_far().err); }

  trial launch{srun};
  process daemons{launch.place().control({"slurm"})};
};

TEST_CASE_FIXTURE(slurm, "srun" * doctest::skip(::geteuid() != 0)) {
  check_pmix(launch, false);
  check_refused(run_process(launch.place().on(
                    0, {"srun", "--mpi=none", "--ntasks=2", COFAB_RANK_PROGRAM, "introduce"})),
                "srun --mpi=pmix");
}

TEST_CASE_FIXTURE(slurm, "more under srun" * slow() * doctest::skip(::geteuid() != 0)) {
  check_more_of_pmix(launch, false);
}
#endif

TEST_CASE("signs of a launcher that cannot be joined are refused") {
  const site place;
  const auto start_with = [&](const words& environment) {
    return run_process(place.on(0, {COFAB_RANK_PROGRAM, "introduce"}, environment));
  };
  CHECK(output_of(start_with({"SLURM_NTASKS=4", "PMI_SIZE=1"})) == "rank 0 of 1, without PMIx\n");
  check_refused(start_with({"PMI_PORT=h0:1"}), "PMI_PORT shows");
  check_refused(start_with({"PMIX_RANK=0", "MPI_LOCALNRANKS=2", "PMI_SIZE=2"}), "PMI_SIZE shows");
  check_refused(start_with({"PMIX_RANK=0", "PMIX_NAMESPACE=gone"}), "PMIx_Init");
}

}  // namespace
}  // namespace cofab::test
