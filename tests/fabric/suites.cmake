cofab_suite(fabric/handshake)
cofab_suite(fabric/connection ON ${every_path} SLOW_ON ${paths_that_start_fast})
cofab_suite(fabric/guest ON ${every_path} SLOW_ON ${every_path})
cofab_suite(fabric/restricted_host)
