find_package(doctest REQUIRED)
find_package(rapidcheck REQUIRED)

set(COFAB_TEST_LIBFABRIC2 "" CACHE PATH "A folder that holds libfabric 2.x, to test on that too")
set(COFAB_TEST_ASIO "" CACHE PATH "A folder that holds a newer asio.hpp, to test with that too")
set(COFAB_TEST_OPENMPI5 "" CACHE PATH "The prefix of Open MPI 5, to start jobs with that too")
set(COFAB_TEST_ONLY "" CACHE STRING "A regular expression: only the suites that match are built")
set(COFAB_TEST_WORKERS "1;4" CACHE STRING "The values of COFAB_WORKERS with which each suite runs")

# A variant is a path between ranks, chosen through the environment. COFAB_TEST_TRANSPORT is what
# the ranks must find that they are using.
set(variant_host "COFAB_TEST_TRANSPORT=shared memory")
set(variant_host-no-copies ${variant_host} COFAB_TEST_DENY_COPIES=1)
set(every_path host)
# Loading libfabric 1.17 takes too long for thousands of launches.
set(paths_that_start_fast host)

macro(cofab_libfabric_variant name provider)
  set(variant_${name} COFAB_SHARED_MEMORY=0 COFAB_INTERFACE=lo ${ARGN})
  string(APPEND variant_${name}
    ";COFAB_PROVIDER=${provider};COFAB_TEST_TRANSPORT=libfabric ${provider}")
  list(APPEND every_path ${name})
endmacro()

cofab_libfabric_variant(net net)
cofab_libfabric_variant(rxm [[tcp\\;ofi_rxm]])
cofab_libfabric_variant(shm shm)
if(COFAB_TEST_LIBFABRIC2)
  cofab_libfabric_variant(tcp2 tcp LD_LIBRARY_PATH=${COFAB_TEST_LIBFABRIC2})
  list(APPEND paths_that_start_fast tcp2)
endif()

# The simulated EFA provider, which the real libfabric loads in place of its own.
add_library(cofab_simulated_efa MODULE
  efa/provider/device.cpp efa/provider/endpoint.cpp efa/provider/provider.cpp)
set(simulated_efa_folder ${CMAKE_CURRENT_BINARY_DIR}/simulated-efa)
set_target_properties(cofab_simulated_efa PROPERTIES
  OUTPUT_NAME simulated-efa-fi
  LIBRARY_OUTPUT_DIRECTORY ${simulated_efa_folder}
  CXX_VISIBILITY_PRESET hidden)
target_compile_features(cofab_simulated_efa PRIVATE cxx_std_20)
target_link_libraries(cofab_simulated_efa PRIVATE
  cofab_internal cofab_warnings ${cofab_libfabric_LINK_LIBRARIES})

# Its variants refuse some packets at random, so that every suite meets RNR.
macro(cofab_efa_variant name fabric)
  set(variant_${name} COFAB_SHARED_MEMORY=0 COFAB_PROVIDER=${fabric}
    "COFAB_TEST_TRANSPORT=libfabric ${fabric}" FI_PROVIDER_PATH=${simulated_efa_folder}
    COFAB_SIM_EFA_RNR_PERCENT=2 ${ARGN})
endmacro()

set(efa_paths efa efa-direct)
set(efa_paths_on_libfabric1 "")
foreach(fabric IN LISTS efa_paths)
  if(COFAB_TEST_LIBFABRIC2)
    cofab_efa_variant(${fabric} ${fabric} LD_LIBRARY_PATH=${COFAB_TEST_LIBFABRIC2})
  else()
    cofab_efa_variant(${fabric} ${fabric})
  endif()
endforeach()
list(APPEND every_path ${efa_paths})
if(COFAB_TEST_LIBFABRIC2)
  cofab_efa_variant(efa1 efa)
  set(efa_paths_on_libfabric1 efa1)
endif()

add_library(cofab_test_support OBJECT
  support/checks.cpp
  support/data.cpp
  support/job.cpp
  support/main.cpp
  support/process.cpp
  support/system.cpp)
set_source_files_properties(support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(cofab_test_support PUBLIC .)
target_link_libraries(cofab_test_support PUBLIC
  cofab::cofab cofab_internal cofab_warnings doctest::doctest)
target_compile_definitions(cofab_test_support PUBLIC
  DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  DOCTEST_CONFIG_NO_POSIX_SIGNALS
  COFAB_COMMAND="$<TARGET_FILE:cofab_command>"
  COFAB_SIMULATED_EFA="$<TARGET_FILE:cofab_simulated_efa>")
# It fills and checks gigabytes, in unoptimised builds too.
set_source_files_properties(support/data.cpp PROPERTIES COMPILE_OPTIONS -O2)

add_executable(cofab_tests)
target_link_libraries(cofab_tests PRIVATE cofab_test_support rapidcheck)
target_precompile_headers(cofab_tests PRIVATE support/checks.hpp)

set(sanitizer_options
  LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/leaks.supp:print_suppressions=0
  TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/races.supp)

function(cofab_add_entry name program suite variant workers)
  add_test(NAME ${name} COMMAND ${program} --source-file=*/${suite}_test.cpp --no-intro ${ARGN})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${variant_${variant}};COFAB_WORKERS=${workers};${sanitizer_options}"
    FAIL_REGULAR_EXPRESSION "test cases: +0 "
    TIMEOUT 150)
endfunction()

# Builds <suite>_test.cpp and adds an entry for each variant in ON (by default, host) and each
# number of workers. Its cases that are marked `slow` get entries on the variants in SLOW_ON.
# To save time, only the threads suites run on rxm, shm and the simulated EFA with each number of
# workers.
function(cofab_suite suite)
  if(COFAB_TEST_ONLY AND NOT suite MATCHES "${COFAB_TEST_ONLY}")
    return()
  endif()
  cmake_parse_arguments(arg "" PROGRAM "ON;SLOW_ON;WORKERS" ${ARGN})
  set(default_PROGRAM cofab_tests)
  set(default_ON host)
  set(default_WORKERS ${COFAB_TEST_WORKERS})
  foreach(option PROGRAM ON WORKERS)
    if(NOT DEFINED arg_${option})
      set(arg_${option} ${default_${option}})
    endif()
  endforeach()

  target_sources(${arg_PROGRAM} PRIVATE ${suite}_test.cpp)
  add_dependencies(${arg_PROGRAM} cofab_command cofab_simulated_efa)
  foreach(workers IN LISTS arg_WORKERS)
    foreach(variant IN LISTS arg_ON)
      cofab_add_entry(${suite}:${variant}:w${workers} ${arg_PROGRAM} ${suite} ${variant} ${workers}
        --test-suite-exclude=slow)
    endforeach()
    foreach(variant IN LISTS arg_SLOW_ON)
      set(name ${suite}:${variant}:w${workers}:slow)
      cofab_add_entry(${name} ${arg_PROGRAM} ${suite} ${variant} ${workers} --test-suite=slow)
      set_tests_properties(${name} PROPERTIES LABELS slow RUN_SERIAL TRUE TIMEOUT 7200)
    endforeach()
    if(NOT suite MATCHES threads)
      list(REMOVE_ITEM arg_ON ${efa_paths} rxm shm)
      list(REMOVE_ITEM arg_SLOW_ON ${efa_paths})
    endif()
  endforeach()
endfunction()

file(GLOB_RECURSE suite_lists CONFIGURE_DEPENDS suites.cmake)
foreach(list IN LISTS suite_lists)
  include(${list})
endforeach()

# Most of a test file's compile time goes to the templates that all of them use.
if(COFAB_UNITY AND NOT COFAB_TEST_ONLY)
  set_target_properties(cofab_tests PROPERTIES UNITY_BUILD ON)
  target_link_libraries(cofab_tests PRIVATE cofab_united)
endif()
cofab_unite_by_folder(cofab_tests)

if(NOT COFAB_TEST_ONLY)
  add_subdirectory(project)
endif()
