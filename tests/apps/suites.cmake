cofab_suite(apps/launcher WORKERS 1)
cofab_suite(apps/launcher_ending WORKERS 1)
cofab_suite(apps/launcher_streams WORKERS 1)
cofab_suite(apps/exit_status)
cofab_suite(apps/info WORKERS 1)
if(TARGET cofab-ping-pong)
  cofab_suite(apps/ping_pong ON host net)
  add_dependencies(cofab_tests cofab-ping-pong)
  set_source_files_properties(apps/ping_pong_test.cpp PROPERTIES
    COMPILE_DEFINITIONS COFAB_PING_PONG="$<TARGET_FILE:cofab-ping-pong>")
endif()
if(TARGET cofab-kv)
  cofab_suite(apps/kv WORKERS 1 4)
  add_dependencies(cofab_tests cofab-kv)
  set_source_files_properties(apps/kv_test.cpp PROPERTIES
    COMPILE_DEFINITIONS COFAB_KV="$<TARGET_FILE:cofab-kv>")
endif()
if(TARGET cofab-heat)
  cofab_suite(apps/demos ON host net ${efa_paths})
  add_dependencies(cofab_tests cofab-back-pressure cofab-bfs cofab-heat)
  find_package(PNG REQUIRED)
  target_link_libraries(cofab_tests PRIVATE cofab_bfs_model PNG::PNG)
  set_property(SOURCE apps/demos_test.cpp PROPERTY COMPILE_DEFINITIONS
    COFAB_BACK_PRESSURE="$<TARGET_FILE:cofab-back-pressure>"
    COFAB_BFS="$<TARGET_FILE:cofab-bfs>"
    COFAB_HEAT="$<TARGET_FILE:cofab-heat>")
endif()
