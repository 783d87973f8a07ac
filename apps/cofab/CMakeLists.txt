find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)

add_executable(cofab_command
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
set_target_properties(cofab_command PROPERTIES
  OUTPUT_NAME cofab
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_compile_definitions(cofab_command PRIVATE COFAB_VERSION="${PROJECT_VERSION}")
target_link_libraries(cofab_command PRIVATE
  cofab::cofab cofab_internal cofab_warnings
  CLI11::CLI11 fmt::fmt PkgConfig::hwloc Threads::Threads)
