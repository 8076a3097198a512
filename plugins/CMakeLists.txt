# Plug-ins see proa's public headers alone and link to nothing of it, as a vendor's would.

# Builds NAME.so from the sources that follow, in a folder beside libproa. The target is NAME.
function(proa_build_plugin name folder)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${folder})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  if(NOT PROA_SANITIZE) # a sanitizer's symbols come from the program
    target_link_options(${name} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# The same, for one that is shipped: it lies where proa looks, in the build, the install and the wheel.
function(proa_add_plugin name)
  proa_build_plugin(${name} proa-plugins ${ARGN})
  if(SKBUILD)
    install(TARGETS ${name} DESTINATION proa/proa-plugins)
  else()
    install(TARGETS ${name} DESTINATION ${CMAKE_INSTALL_LIBDIR}/proa-plugins)
  endif()
endfunction()

add_subdirectory(xpu-sim)
if(NOT PROA_WHEEL_LIBRARIES) # oneDNN would fill the wheel, and MPI must be the launcher's own
  add_subdirectory(onednn)
  add_subdirectory(mpi)
endif()
