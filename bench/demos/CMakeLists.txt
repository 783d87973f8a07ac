# The demos' MPI twins. compare.py compiles them itself, once for each MPI; these targets are for
# the linters.

if(COFAB_BENCH_MPI AND TARGET MPI::MPI_CXX)
  foreach(twin heat_pscw heat_messages bfs_plain bfs_aggregated)
    string(REGEX MATCH "^[a-z]+" demo ${twin})
    add_executable(cofab_twin_${twin} ${twin}.cpp)
    target_link_libraries(cofab_twin_${twin} PRIVATE
      cofab_${demo}_model cofab_warnings MPI::MPI_CXX)
  endforeach()
endif()
