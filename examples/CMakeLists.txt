find_package(PNG 1.6 REQUIRED)

add_executable(read_line read_line.c)
target_link_libraries(read_line PRIVATE proa::proa PNG::PNG)

add_executable(read_pages read_pages.c)
target_link_libraries(read_pages PRIVATE proa::vision)

# Not where proa looks for plug-ins: docs/plugins.md has users build it themselves.
proa_build_plugin(tiny example-plugins tiny_device/tiny.c)
