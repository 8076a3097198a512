# oneDNN's own CMake package would ask for OpenCL's headers and a C++ compiler.
find_path(PROA_DNNL_INCLUDE oneapi/dnnl/dnnl.h)
find_library(PROA_DNNL_LIBRARY dnnl)
if(NOT PROA_DNNL_INCLUDE OR NOT PROA_DNNL_LIBRARY)
  message(STATUS "oneDNN was not found, so its engine is not built")
  return()
endif()

find_package(Threads REQUIRED)
proa_add_plugin(onednn claims.c library.c lower.c network.c plugin.c program.c)
target_include_directories(onednn SYSTEM PRIVATE ${PROA_DNNL_INCLUDE})
target_link_libraries(onednn PRIVATE ${PROA_DNNL_LIBRARY} Threads::Threads m ${CMAKE_DL_LIBS})
set_target_properties(onednn PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
