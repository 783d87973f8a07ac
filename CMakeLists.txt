cmake_minimum_required(VERSION 3.25)
project(cofab VERSION 0.1.0 DESCRIPTION "C++20 coroutines over libfabric" LANGUAGES CXX)

option(BUILD_TESTING "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(COFAB_BUILD_DEMOS "Build the demos and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(COFAB_UNITY "Compile related files as one, which linters cannot follow" ON)
option(COFAB_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(lib)
add_subdirectory(apps)
if(COFAB_BUILD_DEMOS)
  add_subdirectory(bench)
endif()
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/install.cmake)
