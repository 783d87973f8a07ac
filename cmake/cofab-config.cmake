find_package(Threads REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/cofab-targets.cmake)

get_target_property(cofab_library_type cofab::cofab TYPE)
if(cofab_library_type STREQUAL STATIC_LIBRARY)
  include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
endif()
