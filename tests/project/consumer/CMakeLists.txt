cmake_minimum_required(VERSION 3.25)
project(consumer VERSION 2 LANGUAGES CXX)

if(COFAB_URL)
  include(fetch.cmake)
else()
  find_package(cofab REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE cofab::cofab)
