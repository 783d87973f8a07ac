cofab_program(cofab-pages client.cpp main.cpp server.cpp)
target_link_libraries(cofab-pages PRIVATE CLI11::CLI11 fmt::fmt)
