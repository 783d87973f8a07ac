# The benchmark's programs. bench/run builds the target cofab_bench, and compiles the MPI twin
# itself, once for each MPI.

option(COFAB_BENCH_MPI "Build the benchmark's MPI twin too, so that linters see it" OFF)

find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(bench_libfabric REQUIRED IMPORTED_TARGET libfabric)

add_custom_target(cofab_bench)
add_dependencies(cofab_bench cofab_command)

function(cofab_bench_program name source)
  add_executable(${name} ${source})
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_link_libraries(${name} PRIVATE cofab_warnings ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  add_dependencies(cofab_bench ${name})
endfunction()

cofab_bench_program(cofab-bench cofab_side.cpp cofab::cofab)
target_sources(cofab-bench PRIVATE cofab_side/under_asio.cpp)
# This one needs cofab::cofab only for the definitions that Asio wants under Clang.
cofab_bench_program(cofab-bench-asio asio_side.cpp cofab::cofab)
cofab_bench_program(cofab-bench-fabric fabric_side.cpp PkgConfig::bench_libfabric)
cofab_bench_program(cofab-bench-list list_workloads.cpp fmt::fmt)

find_package(TBB QUIET)
if(TBB_FOUND)
  cofab_bench_program(cofab-bench-tbb tbb_side.cpp TBB::tbb)
endif()

if(COFAB_BENCH_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS CXX)
  if(MPI_CXX_FOUND)
    cofab_bench_program(cofab-bench-mpi mpi_side.cpp MPI::MPI_CXX)
  endif()
endif()

add_subdirectory(demos)
