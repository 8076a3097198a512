find_package(PNG 1.6 REQUIRED)

add_executable(read_line read_line.c)
target_link_libraries(read_line PRIVATE proa::proa PNG::PNG)
