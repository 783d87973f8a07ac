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

# Turns off the warnings that come only from compiling several files as one.
add_library(cofab_united INTERFACE)
target_compile_options(cofab_united INTERFACE
  -Wno-shadow $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
if(CMAKE_UNITY_BUILD)
  target_link_libraries(cofab_warnings INTERFACE cofab_united)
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

# Adds the layer cofab_<name> to the library. Its public headers are in include/ of the calling
# folder. Only other layers link it, to see those headers; programs link cofab::cofab.
function(cofab_layer name)
  add_library(cofab_${name} OBJECT ${ARGN})
  target_sources(cofab PRIVATE $<TARGET_OBJECTS:cofab_${name}>)
  target_compile_features(cofab_${name} PUBLIC cxx_std_20)
  set_target_properties(cofab_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  # Position-independent code may otherwise not inline the library's own functions.
  # Merging neighbouring fields into vector loads stalls on the narrow stores just before them.
  target_compile_options(cofab_${name} PRIVATE -fno-semantic-interposition -fno-tree-slp-vectorize)
  # Otherwise the speed of small messages moves by several percent with the order of linking.
  target_compile_options(cofab_${name} PRIVATE -falign-functions=64)
  if(BUILD_SHARED_LIBS)
    # Each use of a thread-local would otherwise call the loader.
    target_compile_options(cofab_${name} PRIVATE -ftls-model=initial-exec)
  endif()
  target_link_libraries(cofab_${name} PRIVATE cofab_internal cofab_warnings)
  set(headers ${CMAKE_CURRENT_SOURCE_DIR}/include)
  if(EXISTS ${headers})
    target_include_directories(cofab_${name} PUBLIC ${headers})
    cofab_public_headers(${headers})
  endif()
endfunction()

function(cofab_public_headers folder)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${folder}/*.hpp)
  target_sources(cofab INTERFACE FILE_SET HEADERS BASE_DIRS ${folder} FILES ${headers})
endfunction()

# If `target` is a unity build, makes one translation unit of each of its folders. The files of a
# folder must therefore not use one name for two things, even in unnamed namespaces.
function(cofab_unite_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(base ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${base})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Adds a program that lands in bin/ of the build folder.
function(cofab_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE cofab::cofab cofab_warnings)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()
