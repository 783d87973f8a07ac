find_package(PNG REQUIRED)

# All but the communication, which the MPI twin in bench/demos shares.
add_library(cofab_heat_model STATIC picture.cpp plate.cpp report.cpp settings.cpp)
target_compile_features(cofab_heat_model PUBLIC cxx_std_20)
# A cell must round alike wherever it is computed.
target_compile_options(cofab_heat_model PRIVATE -ffp-contract=off)
target_include_directories(cofab_heat_model INTERFACE ..)
target_link_libraries(cofab_heat_model PRIVATE cofab_warnings CLI11::CLI11 fmt::fmt PNG::PNG)

cofab_program(cofab-heat main.cpp)
target_link_libraries(cofab-heat PRIVATE cofab_heat_model)
