find_package(CLI11 REQUIRED)

add_subdirectory(cofab)

if(COFAB_BUILD_DEMOS)
  cofab_program(cofab-ping-pong ping_pong.cpp)
  target_link_libraries(cofab-ping-pong PRIVATE CLI11::CLI11 fmt::fmt)
  cofab_program(cofab-back-pressure back_pressure.cpp)
  target_link_libraries(cofab-back-pressure PRIVATE CLI11::CLI11 fmt::fmt)
  add_subdirectory(bfs)
  add_subdirectory(heat)
  add_subdirectory(kv)
  add_subdirectory(pages)
endif()
