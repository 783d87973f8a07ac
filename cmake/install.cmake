include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/cofab)
install(TARGETS cofab EXPORT cofab-targets)
install(EXPORT cofab-targets NAMESPACE cofab:: DESTINATION ${package_dir})
write_basic_package_version_file(cofab-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES
  cmake/cofab-config.cmake
  cmake/dependencies.cmake
  ${PROJECT_BINARY_DIR}/cofab-config-version.cmake
  DESTINATION ${package_dir})
