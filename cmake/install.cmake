# No installed file names the prefix, so an installation can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS cofab EXPORT cofab-targets FILE_SET HEADERS
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

install(TARGETS cofab_command)
if(BUILD_SHARED_LIBS)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET cofab_command APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/cofab)
install(EXPORT cofab-targets NAMESPACE cofab:: DESTINATION ${package_dir})
write_basic_package_version_file(cofab-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES
  cmake/cofab-config.cmake
  cmake/dependencies.cmake
  ${PROJECT_BINARY_DIR}/cofab-config-version.cmake
  DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_includedir
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
# Not Requires.private: with only a static library installed, --libs must work without --static.
set(pc_requires "")
if(NOT BUILD_SHARED_LIBS)
  set(pc_requires "fmt liburing libsodium")
endif()
configure_file(cmake/cofab.pc.in cofab.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/cofab.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
