cofab_suite(efa/provider ON ${efa_paths} WORKERS 1)
cofab_suite(efa/transport ON ${efa_paths} ${efa_paths_on_libfabric1} SLOW_ON ${efa_paths} WORKERS 1)
