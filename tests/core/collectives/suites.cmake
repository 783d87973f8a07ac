cofab_suite(core/collectives/collectives ON ${every_path})
