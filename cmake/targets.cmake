add_library(cofab_warnings INTERFACE)
target_compile_options(cofab_warnings INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion
  $<$<BOOL:${COFAB_WARNINGS_AS_ERRORS}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # A false alarm inside std::string: https://gcc.gnu.org/PR105329
  target_compile_options(cofab_warnings INTERFACE -Wno-restrict)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # From version 22 on, it objects to doctest's __COUNTER__.
  target_compile_options(cofab_warnings INTERFACE -Wno-c2y-extensions)
endif()

# The private headers, as "sched/...", "fabric/..." and "core/...". libfabric and PMIx are loaded
# at run time, so only their headers are needed.
pkg_check_modules(cofab_libfabric REQUIRED libfabric>=1.17)
pkg_check_modules(cofab_pmix REQUIRED pmix)
find_package(nlohmann_json REQUIRED)
add_library(cofab_internal INTERFACE)
target_include_directories(cofab_internal INTERFACE ${PROJECT_SOURCE_DIR}/lib)
target_include_directories(cofab_internal SYSTEM INTERFACE
  ${cofab_libfabric_INCLUDE_DIRS} ${cofab_liburing_INCLUDE_DIRS} ${cofab_pmix_INCLUDE_DIRS})
target_link_libraries(cofab_internal INTERFACE fmt::fmt nlohmann_json::nlohmann_json)

function(cofab_public_headers target scope)
  target_include_directories(${target} ${scope}
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  install(DIRECTORY include/ TYPE INCLUDE)
endfunction()

# Adds the library cofab_<name>, whose public headers are in include/ of the calling folder.
function(cofab_layer name)
  add_library(cofab_${name} STATIC ${ARGN})
  target_compile_features(cofab_${name} PUBLIC cxx_std_20)
  set_target_properties(cofab_${name} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  # Position-independent code may otherwise not inline the library's own functions.
  # Merging neighbouring fields into vector loads stalls on the narrow stores just before them.
  target_compile_options(cofab_${name} PRIVATE -fno-semantic-interposition -fno-tree-slp-vectorize)
  target_link_libraries(cofab_${name} PRIVATE
    $<BUILD_INTERFACE:cofab_internal> $<BUILD_INTERFACE:cofab_warnings> fmt::fmt)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    cofab_public_headers(cofab_${name} PUBLIC)
  endif()
  install(TARGETS cofab_${name} EXPORT cofab-targets)
endfunction()

# Adds a program that lands in bin/ of the build folder.
function(cofab_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE cofab::cofab cofab_warnings)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()
