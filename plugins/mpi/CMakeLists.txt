# CMake's own search for MPI compiles programs, which takes seconds.
pkg_search_module(mpi QUIET IMPORTED_TARGET ompi-c mpi-c mpich)
if(NOT mpi_FOUND OR CMAKE_CROSSCOMPILING)
  message(STATUS "MPI was not found, so its collectives are not built")
  return()
endif()

find_package(Threads REQUIRED)
proa_add_plugin(mpi exchange.c member.c plugin.c)
target_link_libraries(mpi PRIVATE PkgConfig::mpi Threads::Threads)
set_target_properties(mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

if(NOT SKBUILD OR PROA_BUILD_TESTS) # a wheel's sources may lack it
  add_executable(bench_collectives EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/collectives.c)
  target_link_libraries(bench_collectives PRIVATE proa::proa PkgConfig::mpi m)
  add_dependencies(bench_collectives mpi)
endif()
