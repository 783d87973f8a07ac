pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)

cofab_program(cofab_command
  binding.cpp
  children.cpp
  hang_watch.cpp
  info.cpp
  inspect.cpp
  job.cpp
  job_output.cpp
  line_merger.cpp
  main.cpp
  merge_trace.cpp
  output_relay.cpp
  run.cpp
  spawn.cpp
  validate.cpp)
set_target_properties(cofab_command PROPERTIES OUTPUT_NAME cofab)
target_compile_definitions(cofab_command PRIVATE COFAB_VERSION="${PROJECT_VERSION}")
target_link_libraries(cofab_command PRIVATE cofab_internal CLI11::CLI11 PkgConfig::hwloc)
