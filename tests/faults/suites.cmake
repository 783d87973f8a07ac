# libfabric's shm provider leaves files after a kill, and a rank that dies may hold its locks.
set(paths_that_survive_kills ${every_path})
list(REMOVE_ITEM paths_that_survive_kills shm)
set(paths_over_tcp ${paths_that_survive_kills})
list(REMOVE_ITEM paths_over_tcp host ${efa_paths})

cofab_suite(faults/kills ON ${paths_that_start_fast} net efa-direct
  SLOW_ON ${paths_that_survive_kills})
cofab_suite(faults/hardships ON ${paths_that_start_fast} efa-direct)
cofab_suite(faults/soak ON host net SLOW_ON host net WORKERS 4)
cofab_suite(faults/strangers ON host ${paths_over_tcp} WORKERS 1)

get_target_property(sources cofab_tests SOURCES)
if(sources MATCHES "faults/(kills|hardships|soak)")
  target_sources(cofab_tests PRIVATE faults/traffic.cpp)
endif()
