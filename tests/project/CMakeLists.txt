# Checks of what the project hands to its users: headers, examples in the docs, and the package.

add_test(NAME project/package COMMAND ${CMAKE_COMMAND}
  -DBUILD_DIR=${PROJECT_BINARY_DIR}
  -DGENERATOR=${CMAKE_GENERATOR}
  -DCOMPILER=${CMAKE_CXX_COMPILER}
  "-DFLAGS=${CMAKE_CXX_FLAGS}"
  -P ${CMAKE_CURRENT_SOURCE_DIR}/use_package.cmake)
set_tests_properties(project/package PROPERTIES TIMEOUT 600)

option(COFAB_TEST_SNIPPETS "Compile each public header and each example in the docs alone" ON)
if(NOT COFAB_TEST_SNIPPETS)
  return()
endif()

# Compiles `code` as a translation unit of its own, as part of the build.
function(cofab_must_compile name code)
  string(MAKE_C_IDENTIFIER ${name} name)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  file(WRITE ${source}.new "${code}")
  file(COPY_FILE ${source}.new ${source} ONLY_IF_DIFFERENT)
  target_sources(cofab_compile_checks PRIVATE ${source})
endfunction()

add_library(cofab_compile_checks OBJECT)
target_link_libraries(cofab_compile_checks PRIVATE cofab::cofab cofab_warnings)
set_target_properties(cofab_compile_checks PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

file(GLOB headers CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/lib/include/cofab/*.hpp ${PROJECT_SOURCE_DIR}/lib/*/include/cofab/*.hpp)
foreach(header IN LISTS headers)
  cmake_path(GET header FILENAME name)
  cofab_must_compile(${name} "#include <cofab/${name}>\n")
endforeach()

# Every ```cpp block. A change to a page makes the build extract its blocks again.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page IN LISTS pages)
  cmake_path(RELATIVE_PATH page BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE name)
  file(READ ${page} rest)
  set(count 0)
  while(rest MATCHES "```cpp *\n(.*)")
    set(rest "${CMAKE_MATCH_1}")
    string(FIND "${rest}" "```" end)
    string(SUBSTRING "${rest}" 0 ${end} code)
    math(EXPR count "${count} + 1")
    cofab_must_compile(${name}_${count} "${code}")
  endwhile()
endforeach()
