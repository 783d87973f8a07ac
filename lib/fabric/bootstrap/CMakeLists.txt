target_sources(cofab_fabric PRIVATE
  directory.cpp
  directory_server.cpp)
