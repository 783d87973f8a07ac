target_sources(cofab_fabric PRIVATE
  directory.cpp
  directory_server.cpp
  launcher_directory.cpp
  pmix_client.cpp
  pmix_directory.cpp)
