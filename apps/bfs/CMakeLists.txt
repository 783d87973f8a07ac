# All but the communication, which the MPI twins in bench/demos share.
add_library(cofab_bfs_model STATIC graph.cpp report.cpp search.cpp settings.cpp validation.cpp)
target_compile_features(cofab_bfs_model PUBLIC cxx_std_20)
target_include_directories(cofab_bfs_model INTERFACE ..)
target_link_libraries(cofab_bfs_model PRIVATE cofab_warnings CLI11::CLI11 fmt::fmt)

cofab_program(cofab-bfs main.cpp)
target_link_libraries(cofab-bfs PRIVATE cofab_bfs_model)
