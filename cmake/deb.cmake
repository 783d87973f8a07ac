# One Debian package that holds all that is installed.
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The cofab maintainers" CACHE STRING "The maintainer that the .deb names")
set(CPACK_PACKAGE_DESCRIPTION "The library, its headers, and the cofab command that starts jobs.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)

# dpkg-shlibdeps finds what is linked. It sees neither what is loaded at run time, nor what a
# program needs in order to link the static library.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libfabric1 (>= 1.17)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libpmix2 | libpmix2t64")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libasio-dev)
if(BUILD_SHARED_LIBS)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
else()
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libfmt-dev, libsodium-dev, liburing-dev, pkg-config")
endif()

include(CPack)
