option(COFAB_TEST_CLUSTER "Fail, rather than test less, without namespaces or a launcher" OFF)

function(cofab_cluster_lacks what)
  if(COFAB_TEST_CLUSTER)
    message(FATAL_ERROR "The cluster tests need ${what}")
  endif()
  message(STATUS "Some cluster tests are left out: they need ${what}")
endfunction()

# Builds mpi_rank.cpp for the MPI that has this pkg-config module and launcher.
function(cofab_mpi_rank name module launcher)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  find_program(${name}_launcher ${launcher})
  if(NOT ${name}_FOUND OR NOT ${name}_launcher)
    cofab_cluster_lacks("${launcher} and its development files")
    return()
  endif()
  add_executable(${name} cluster/mpi_rank.cpp)
  target_compile_definitions(${name} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(${name} PRIVATE cofab::cofab cofab_warnings PkgConfig::${name})
  add_dependencies(cofab_tests ${name})
  string(TOUPPER ${name} macro)
  target_compile_definitions(cofab_tests PRIVATE ${macro}="$<TARGET_FILE:${name}>")
endfunction()

if(COFAB_TEST_ONLY AND NOT "cluster/hosts cluster/launchers cluster/memory cluster/rendezvous"
    MATCHES "${COFAB_TEST_ONLY}")
  return()
endif()
if(NOT TARGET cofab-heat)
  cofab_cluster_lacks("the demos")
  return()
endif()

add_executable(cofab_cluster_rank cluster/rank.cpp support/data.cpp support/system.cpp)
target_include_directories(cofab_cluster_rank PRIVATE .)
target_link_libraries(cofab_cluster_rank PRIVATE cofab::cofab cofab_warnings fmt::fmt)
target_sources(cofab_tests PRIVATE cluster/site.cpp)
add_dependencies(cofab_tests cofab_cluster_rank cofab-heat)
target_compile_definitions(cofab_tests PRIVATE
  COFAB_RANK_PROGRAM="$<TARGET_FILE:cofab_cluster_rank>"
  COFAB_HEAT="$<TARGET_FILE:cofab-heat>"
  COFAB_SITE="${CMAKE_CURRENT_LIST_DIR}/site")

# A sanitizer has memory of its own, and finds fault with the launchers' libraries.
string(FIND "${CMAKE_CXX_FLAGS}" -fsanitize sanitizer_flag)
if(sanitizer_flag EQUAL -1)
  set(libfabrics ${paths_that_start_fast} net)
  list(REMOVE_ITEM libfabrics host)
  cofab_suite(cluster/memory SLOW_ON ${libfabrics} WORKERS 1)
endif()

execute_process(
  COMMAND unshare --map-root-user --net --mount-proc --pid --fork
    env PATH=$ENV{PATH}:/usr/sbin:/sbin ip link add type veth
  RESULT_VARIABLE namespaces_denied OUTPUT_QUIET ERROR_QUIET)
if(NOT namespaces_denied EQUAL 0)
  cofab_cluster_lacks("iproute2, and permission to make user namespaces")
  return()
endif()

cofab_suite(cluster/hosts WORKERS 1 SLOW_ON host)
cofab_suite(cluster/rendezvous WORKERS 1)
if(NOT sanitizer_flag EQUAL -1)
  return()
endif()

cofab_suite(cluster/launchers WORKERS 1 SLOW_ON host)
cofab_mpi_rank(cofab_open_mpi_rank ompi-c mpirun.openmpi)
cofab_mpi_rank(cofab_mpich_rank mpich mpiexec.mpich)
if(COFAB_TEST_OPENMPI5)
  target_compile_definitions(cofab_tests PRIVATE COFAB_OPEN_MPI_5="${COFAB_TEST_OPENMPI5}")
endif()
find_program(cofab_slurmd slurmd PATHS /usr/sbin)
find_program(cofab_slurmctld slurmctld PATHS /usr/sbin)
if(cofab_slurmd AND cofab_slurmctld)
  target_compile_definitions(cofab_tests PRIVATE COFAB_SLURM)
else()
  cofab_cluster_lacks("slurmd and slurmctld")
endif()
