# What the library links. An installed static library includes this file too.
find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(cofab_liburing REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(cofab_libsodium REQUIRED IMPORTED_TARGET libsodium)
