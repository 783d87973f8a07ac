find_path(COFAB_ASIO_INCLUDE_DIR asio.hpp REQUIRED)

cofab_program(cofab-kv
  batch.cpp
  client.cpp
  cluster.cpp
  commands.cpp
  front_end.cpp
  inline_request.cpp
  main.cpp
  request_reader.cpp
  shard.cpp
  table.cpp)
target_include_directories(cofab-kv SYSTEM PRIVATE ${COFAB_ASIO_INCLUDE_DIR})
target_link_libraries(cofab-kv PRIVATE CLI11::CLI11 fmt::fmt)
