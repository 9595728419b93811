# A user's project, which check.sh builds against an installed Tenon.
cmake_minimum_required(VERSION 3.16)
project(first_page C CXX)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 11)

find_package(tenon 1000 QUIET)
if(tenon_FOUND)
  message(FATAL_ERROR "version ${tenon_VERSION} was taken for version 1000")
endif()
find_package(tenon 0.1 REQUIRED)

add_executable(as_c first_page.c)
target_link_libraries(as_c tenon::tenon)

add_executable(as_cpp first_page.cpp)
target_link_libraries(as_cpp tenon::tenon)

add_executable(static first_page.c)
target_link_libraries(static tenon::tenon_static)

add_executable(receiver receiver.c)
target_link_libraries(receiver tenon::stream)

add_executable(static_receiver receiver.c)
target_link_libraries(static_receiver tenon::stream_static)
