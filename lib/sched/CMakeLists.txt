cofab_layer(sched
  block_cache.cpp
  error.cpp
  executor.cpp
  join.cpp
  sleeper.cpp
  strand.cpp
  timer_queue.cpp)
target_link_libraries(cofab_sched PUBLIC Threads::Threads PRIVATE PkgConfig::cofab_liburing)
