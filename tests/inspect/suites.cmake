if(COFAB_TEST_ONLY AND NOT "inspect/report;inspect/trace" MATCHES "${COFAB_TEST_ONLY}")
  return()
endif()

add_executable(cofab_patients inspect/patients.cpp)
target_link_libraries(cofab_patients PRIVATE cofab::cofab cofab_warnings)
add_dependencies(cofab_tests cofab_patients)
set_property(SOURCE inspect/report_test.cpp inspect/trace_test.cpp PROPERTY COMPILE_DEFINITIONS
  COFAB_PATIENTS="$<TARGET_FILE:cofab_patients>"
  COFAB_PATIENTS_SOURCE="${CMAKE_CURRENT_LIST_DIR}/patients.cpp")

foreach(suite IN ITEMS inspect/report inspect/trace)
  cofab_suite(${suite})
  if(COFAB_TEST_LIBFABRIC2)
    cofab_suite(${suite} ON tcp2 WORKERS 1)
  endif()
endforeach()
