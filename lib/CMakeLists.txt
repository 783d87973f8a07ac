add_subdirectory(sched)
add_subdirectory(fabric)
add_subdirectory(core)
add_subdirectory(rma)

# What users link: the layers, and the headers that gather theirs.
add_library(cofab INTERFACE)
add_library(cofab::cofab ALIAS cofab)
target_link_libraries(cofab INTERFACE cofab_rma)
cofab_public_headers(cofab INTERFACE)
# Asio before 1.26 does not see that Clang has coroutines.
target_compile_definitions(cofab INTERFACE
  "$<$<CXX_COMPILER_ID:Clang>:ASIO_HAS_CO_AWAIT=1;ASIO_HAS_STD_COROUTINE=1>")
