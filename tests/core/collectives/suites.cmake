cofab_suite(core/collectives/collectives ON ${every_path})
cofab_suite(core/collectives/failures ON ${paths_that_start_fast} net)
