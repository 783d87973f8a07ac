cofab_layer(sched
  background.cpp
  block_cache.cpp
  error.cpp
  executor.cpp
  join.cpp
  observing.cpp
  progress_clock.cpp
  role.cpp
  scope.cpp
  sleeper.cpp
  stealing.cpp
  stepper.cpp
  strand.cpp
  timer_queue.cpp
  wait_list.cpp
  worker.cpp)
target_link_libraries(cofab_sched PUBLIC Threads::Threads PRIVATE PkgConfig::cofab_liburing)
# It and executor.cpp each define `relaxed`.
set_source_files_properties(stealing.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
