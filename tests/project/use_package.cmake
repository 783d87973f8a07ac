# Installs the build, then builds a consumer against it outside the tree and runs that on two ranks.

execute_process(COMMAND mktemp -d -t cofab-test-XXXXXX
  OUTPUT_VARIABLE scratch OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

macro(step)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT status EQUAL 0)
    file(REMOVE_RECURSE ${scratch})
    message(FATAL_ERROR "${ARGN} ended with ${status}:\n${output}")
  endif()
endmacro()

file(COPY ${CMAKE_CURRENT_LIST_DIR}/consumer DESTINATION ${scratch})
step(${CMAKE_COMMAND} --install ${BUILD_DIR} --prefix ${scratch}/installed)
# A package must not depend on where it was installed.
file(RENAME ${scratch}/installed ${scratch}/moved)
step(${CMAKE_COMMAND} -S ${scratch}/consumer -B ${scratch}/build -G ${GENERATOR}
  -DCMAKE_PREFIX_PATH=${scratch}/moved -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_FLAGS=${FLAGS})
step(${CMAKE_COMMAND} --build ${scratch}/build)
step(${scratch}/moved/bin/cofab run -n 2 ${scratch}/build/consumer)
file(REMOVE_RECURSE ${scratch})

if(NOT output MATCHES "rank 0 heard 1" OR NOT output MATCHES "rank 1 heard 0")
  message(FATAL_ERROR "The consumer printed:\n${output}")
endif()
