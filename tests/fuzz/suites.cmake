# These run on one thread.
if(CMAKE_CXX_FLAGS MATCHES sanitize=thread)
  return()
endif()

option(COFAB_LIBFUZZER "Build bin/fuzzer, as scripts/fuzz does" OFF)

add_library(cofab_fuzz_targets OBJECT EXCLUDE_FROM_ALL
  fuzz/bootstrap.cpp fuzz/frames.cpp fuzz/handshake.cpp fuzz/libfuzzer.cpp)
set_target_properties(cofab_fuzz_targets PROPERTIES UNITY_BUILD OFF)
target_include_directories(cofab_fuzz_targets PUBLIC .)
target_link_libraries(cofab_fuzz_targets PUBLIC cofab::cofab cofab_internal cofab_warnings)

if(COFAB_LIBFUZZER)
  cofab_program(fuzzer)
  target_link_libraries(fuzzer PRIVATE cofab_fuzz_targets -fsanitize=fuzzer)
endif()

cofab_suite(fuzz/targets WORKERS 1)
get_target_property(sources cofab_tests SOURCES)
if(sources MATCHES fuzz/targets_test)
  target_link_libraries(cofab_tests PRIVATE cofab_fuzz_targets)
endif()
