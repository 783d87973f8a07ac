# What users link: the layers, and the headers that gather theirs.
add_library(cofab)
add_library(cofab::cofab ALIAS cofab)
cofab_public_headers(${CMAKE_CURRENT_SOURCE_DIR}/include)

foreach(layer sched fabric core rma sim)
  add_subdirectory(${layer})
  cofab_unite_by_folder(cofab_${layer})
endforeach()

target_compile_features(cofab PUBLIC cxx_std_20)
target_link_libraries(cofab
  PUBLIC Threads::Threads
  PRIVATE fmt::fmt PkgConfig::cofab_liburing PkgConfig::cofab_libsodium ${CMAKE_DL_LIBS})
# Asio before 1.26 does not see that Clang has coroutines.
target_compile_definitions(cofab INTERFACE
  "$<$<CXX_COMPILER_ID:Clang>:ASIO_HAS_CO_AWAIT=1;ASIO_HAS_STD_COROUTINE=1>")

# The headers inline the fast paths into programs, so each minor version has an ABI of its own.
set_target_properties(cofab PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
# The shared library calls its own functions directly, as the static one does.
target_link_options(cofab PRIVATE LINKER:-Bsymbolic-functions)
