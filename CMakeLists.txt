cmake_minimum_required(VERSION 3.18...3.31)

file(STRINGS include/proa/proa.h version_line REGEX "^#define PROA_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(proa VERSION ${version} DESCRIPTION "Runs PaddlePaddle and ONNX models" LANGUAGES C)

option(PROA_WERROR "Treat warnings as errors" OFF)
option(PROA_BUILD_TESTS "Build the C tests, which need cmocka" OFF)
option(PROA_BUILD_EXAMPLES "Build the examples, which need libpng" ON)
option(PROA_FUZZ "Build the fuzzers, which need clang" OFF)
option(PROA_COVERAGE "Count the lines of src/ that run, which needs gcc" OFF)
set(PROA_SANITIZE "" CACHE STRING "A list for -fsanitize, such as address,undefined")
set(PROA_WHEEL_LIBRARIES "" CACHE PATH "For `make wheel`: the folder of its own libcurl and libtiff")

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
find_package(PkgConfig REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_subdirectory(src)
add_subdirectory(cli)
add_subdirectory(plugins)

if(PROA_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()

if(PROA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()

if(PROA_BUILD_TESTS OR PROA_FUZZ)
  add_subdirectory(fuzz)
endif()

if(SKBUILD)
  add_subdirectory(python)
else()
  include(cmake/Install.cmake)
endif()
